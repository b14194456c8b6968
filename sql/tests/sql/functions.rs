//! Scalar and aggregate functions that a plugin registers.

use std::sync::Arc;

use lagline_core::arrow::array::{AsArray, Int64Array};
use lagline_core::arrow::datatypes::DataType;
use lagline_core::{Error, Settings};
use lagline_sql::{Aggregate, Function, Functions, Session};

use crate::{answer, parts};

/// The largest value less the smallest.
#[derive(Clone, Debug, Default)]
struct Extent(Option<[f64; 2]>);

impl Aggregate for Extent {
    fn add(&mut self, value: f64) {
        let [low, high] = self.0.unwrap_or([value; 2]);
        self.0 = Some([low.min(value), high.max(value)]);
    }

    fn save(self) -> Vec<f64> {
        self.0.into_iter().flatten().collect()
    }

    fn merge(&mut self, saved: &[f64]) {
        saved.iter().for_each(|value| self.add(*value));
    }

    fn result(&self) -> Option<f64> {
        self.0.map(|[low, high]| high - low)
    }
}

fn session(settings: Settings) -> Session {
    let mut registry = parts::registry();
    let functions = [
        Function::of_numbers("ratio", "", |[a, b]| a / b),
        Function::of_numbers("sqrt", "", |[_]| 7.0),
        Function::aggregate::<Extent>("extent", ""),
        Function::scalar("bytes_in", "", [DataType::Utf8], DataType::Int64, |columns| {
            let lengths = columns[0].as_string::<i32>().iter().map(|text| Some(text?.len() as i64));
            Ok(Arc::new(Int64Array::from_iter(lengths)))
        }),
        Function::scalar("broken", "", [DataType::Int64], DataType::Int64, |_| Err(Error::other("it is broken"))),
        Function::scalar("mistyped", "", [DataType::Int64], DataType::Utf8, |columns| Ok(columns[0].clone())),
    ];
    for function in functions {
        registry.add_function(function).unwrap();
    }
    let session = Session::new(registry, settings).unwrap();
    session.add_events("sample", serde_json::json!({})).unwrap();
    session
}

#[tokio::test]
async fn they_work_in_every_place_of_a_query_also_a_confined_one() {
    let cases = [
        ("SELECT ratio(1, 4), ratio(NULL, 4), sqrt(4)", "0.25 | NULL | 7.0"),
        ("SELECT ratio(duration_ns, 4), bytes_in(name) FROM events WHERE ratio(step, 2) = 1", "12.5 | 4\n15.0 | 4"),
        ("SELECT total FROM total((SELECT ratio(duration_ns, 10) AS duration_ns FROM events))", "21.0"),
        ("SELECT extent(duration_ns), extent(bytes) FROM events", "50.0 | NULL"),
        ("SELECT name, extent(duration_ns) FROM events GROUP BY name ORDER BY name", "Relu | 30.0\ngemm | 40.0"),
        ("SELECT extent(value * value) OVER (ORDER BY value ROWS 1 PRECEDING) FROM range(4)", "0.0\n1.0\n3.0\n5.0"),
        ("SELECT extent(DISTINCT step), count(*) FROM events", "error: not supported: DISTINCT in `extent`"),
        ("SELECT broken(step) FROM events", "error: it is broken"),
        ("SELECT mistyped(step) FROM events", "error: `mistyped` returned Int64, but declares Utf8"),
    ];
    let session = session(Settings::default());
    assert!(session.function_names().contains(&"extent".into()));
    for session in [session.confined().unwrap(), session] {
        for (query, expected) in cases {
            assert_eq!(answer(&session, query).await, expected, "{query}");
        }
    }
}

#[tokio::test]
async fn an_aggregate_spills_under_a_memory_limit() {
    let mut settings = Settings::default();
    settings.memory_limit = Some(4 << 20);
    let query =
        "SELECT count(*), min(e), max(e) FROM (SELECT extent(value) AS e FROM range(200000) GROUP BY value % 100000)";
    assert_eq!(answer(&session(settings), query).await, "100000 | 100000.0 | 100000.0");
}

#[test]
fn a_name_that_is_taken_or_has_capitals_is_refused() {
    let mut registry = parts::registry();
    lagline_sql::register(&mut registry).unwrap();
    for (name, cause) in [("short_name", "already"), ("quantile_cont", "already"), ("Twice", "lower case")] {
        let error = registry.add_function(Function::of_numbers(name, "", |[x]| 2.0 * x)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
