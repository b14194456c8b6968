//! Slow links, collectives alone, and missing ranks.
