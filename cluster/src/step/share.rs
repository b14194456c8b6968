//! One task's share of a table.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::ExecutionPlan;
use lagline::arrow::array::{AsArray, LargeStringArray, RecordBatch};
use lagline::arrow::datatypes::{DataType, Field, Schema};
use lagline::sql::cluster::from_engine;
use lagline::store::DataFile;
use lagline::{Error, Filter, Result, Scalar};
use serde::{Deserialize, Serialize};

/// It names its files, and so stands for the same rows whatever is committed later.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Share {
    /// Each with the rows of it to read.
    pub(crate) files: Vec<(DataFile, Range<u64>)>,
    pub(crate) ranks: Ranks,
}

/// Which of the files' rows belong to a share.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) enum Ranks {
    #[default]
    All,
    /// Sorted by job, with one range for each.
    Within(Vec<RankRange>),
    /// Those whose rank is null.
    Missing,
}

/// Some ranks of one job, with both bounds.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RankRange {
    pub(crate) job: Option<String>,
    pub(crate) low: i64,
    pub(crate) high: i64,
}

impl Share {
    /// A plan with one share in each partition. Ballista can hand out the partitions of DataFusion's own sources only.
    pub(crate) fn plan(shares: &[Self]) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = Arc::new(Schema::new(vec![Field::new("share", DataType::LargeUtf8, false)]));
        let partition = |share| {
            let text = LargeStringArray::from(vec![serde_json::to_string(share).map_err(Error::other)?]);
            Ok(vec![RecordBatch::try_new(schema.clone(), vec![Arc::new(text)])?])
        };
        let partitions = shares.iter().map(partition).collect::<Result<Vec<_>>>()?;
        Ok(MemorySourceConfig::try_new_exec(&partitions, schema, None).map_err(from_engine)?)
    }

    /// The share in one partition of such a plan.
    pub(super) fn of(batch: &RecordBatch) -> Result<Self> {
        let text = batch.columns().first().and_then(|column| column.as_string_opt::<i64>()?.iter().next()?);
        serde_json::from_str(text.unwrap_or_default()).map_err(Error::other)
    }
}

/// A [`Filter`] on the wire.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Hint {
    Numbers(String, Vec<i64>),
    Texts(String, Vec<String>),
    Between(String, i64, i64),
}

impl Hint {
    /// The query applies its conditions anyway, so a filter of another kind can be left out.
    pub(crate) fn of(filter: &Filter) -> Option<Self> {
        let number = |value: &Scalar| if let Scalar::Int(number) = value { Some(*number) } else { None };
        let text = |value: &Scalar| if let Scalar::Text(text) = value { Some(text.to_string()) } else { None };
        match filter {
            Filter::OneOf(column, values) => match values.iter().map(number).collect() {
                Some(numbers) => Some(Self::Numbers(column.clone(), numbers)),
                None => Some(Self::Texts(column.clone(), values.iter().map(text).collect::<Option<_>>()?)),
            },
            Filter::Between(column, low, high) => Some(Self::Between(column.clone(), *low, *high)),
            _ => None,
        }
    }

    pub(super) fn filter(&self) -> Filter {
        match self {
            Self::Numbers(column, all) => Filter::OneOf(column.clone(), all.iter().map(|&it| it.into()).collect()),
            Self::Texts(column, all) => {
                Filter::OneOf(column.clone(), all.iter().map(|it| it.as_str().into()).collect())
            }
            Self::Between(column, low, high) => Filter::Between(column.clone(), *low, *high),
        }
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Numbers(column, numbers) => write!(f, "{column} IN {numbers:?}"),
            Self::Texts(column, texts) => write!(f, "{column} IN {texts:?}"),
            Self::Between(column, i64::MIN, high) => write!(f, "{column} <= {high}"),
            Self::Between(column, low, i64::MAX) => write!(f, "{column} >= {low}"),
            Self::Between(column, low, high) => write!(f, "{column} BETWEEN {low} AND {high}"),
        }
    }
}
