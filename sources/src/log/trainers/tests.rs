//! Checks each rule against its lines in `samples.txt`.

use std::collections::BTreeSet;

use super::built_in;
use crate::log::grammar::{LineKind, LogGrammar};
use crate::log::matcher::compile;

#[test]
fn the_built_in_grammars_pass_the_checks_for_plugins() -> lagline_core::Result<()> {
    built_in().iter().try_for_each(LogGrammar::check)
}

#[test]
fn each_rule_is_the_first_to_match_a_sample_and_reads_it_right() {
    let grammars = built_in();
    let rules = grammars.iter().flat_map(|grammar| grammar.rules.iter().map(move |rule| (&grammar.name, rule)));
    let rules = Vec::from_iter(rules.map(|(name, rule)| (name, rule, compile(&rule.pattern))));
    let (mut used, mut faults) = (BTreeSet::new(), Vec::new());
    for sample in include_str!("samples.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (expected, line) = sample.split_once(" <= ").expect("a sample has two parts");
        let read = rules.iter().enumerate().find_map(|(at, (name, rule, regex))| {
            let kind = format!("{:?}", rule.kind);
            let head = format!("{name}: {}", kind.split('(').next()?);
            // The reader tries these only in a block of timers.
            let is_in_block = matches!(rule.kind, LineKind::TimerRow | LineKind::TimerName | LineKind::StrayTimer);
            let is_tried =
                rule.keywords.iter().any(|it| line.contains(it)) && (!is_in_block || expected.starts_with(&head));
            let groups = regex.captures(line).filter(|_| is_tried)?;
            let group = |name| Some(format!(" {name}={}", groups.name(name)?.as_str()));
            used.insert(at);
            Some(head + &String::from_iter(regex.capture_names().flatten().filter_map(group)))
        });
        if read.as_deref().unwrap_or("nothing") != expected {
            faults.push(format!("{} <= {line}", read.as_deref().unwrap_or("nothing")));
        }
    }
    let unused = rules.iter().enumerate().filter(|(at, _)| !used.contains(at));
    faults.extend(unused.map(|(_, (name, rule, _))| format!("no sample for {name}: {}", rule.pattern)));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
