//! Each way of saving a file, for each kind of table.

use lagline_core::Scan;
use lagline_sources::{Files, Table};
use serde_json::Value;

use super::{Output, file_with};

const TABLES: [&str; 3] = [
    "rank,step,name,duration_ms\n0,1,é,1.5\n1,1,b,1234.25\n",
    "variant,round,host_us,gpu_us\né,0,1.5,2\nb,0,1234.25,3\n",
    "iteration,forward_ms,step_time_s\n1,1.5,2\n2,1234.25,3\n",
];
const JSON: &str = "{\"step\":1,\"name\":\"é\",\"duration_ms\":1.5}\n{\"step\":2,\"name\":\"b\",\"duration_ms\":2}\n";

/// The ways that any text can be saved in.
fn encodings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let marked = format!("\u{feff}{text}");
    vec![
        ("byte-order mark", marked.clone().into()),
        ("UTF-16LE", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("CR", text.replace('\n', "\r").into()),
        ("empty rows", format!("\n{}", text.replace('\n', "\n\n  \n")).into()),
        ("title rows", format!("Timings of run 7\nexported by hand\n\n{}", text).into()),
    ]
}

fn dialects(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let commas = ",".repeat(text.lines().next().unwrap().matches(',').count());
    let others = [
        ("semicolons and decimal commas", text.replace(',', ";").replace('.', ",")),
        ("tabs", text.replace(',', "\t")),
        ("spaces", text.replace(',', " , ")),
        ("a spreadsheet's title and empty rows", format!("Timings{commas}\n{commas}\n{text}{commas}\n")),
        ("a header of two rows", format!("Where,What{}\n{text}", &commas[1..])),
    ];
    encodings(text).into_iter().chain(others.map(|(way, text)| (way, text.into()))).collect()
}

async fn events(content: impl AsRef<[u8]>) -> Value {
    let file = file_with(content);
    let scan = super::only(&["rank", "step", "kind", "name", "clock", "duration_ns"]);
    Output::of(Files::new([file.path()]), &scan).await.map_or_else(|error| error.to_string().into(), |all| all.rows())
}

async fn table(content: impl AsRef<[u8]>) -> Value {
    let file = file_with(content);
    Output::of(Table::new(file.path()), &Scan::default()).await.unwrap().rows()
}

#[tokio::test]
async fn every_way_gives_the_rows_of_the_clean_file() {
    for (clean, ways) in TABLES.map(|text| (text, dialects(text))).into_iter().chain([(JSON, encodings(JSON))]) {
        let expected = (events(clean).await, table(clean).await);
        assert!(expected.0.as_array().unwrap().len() >= 2);
        for (way, content) in ways {
            assert_eq!((events(&content).await, table(&content).await), expected, "{way}: {clean}");
        }
    }
}

#[tokio::test]
async fn a_headers_case_and_a_row_of_totals_change_no_event() {
    for clean in TABLES {
        let (header, rows) = clean.split_once('\n').unwrap();
        let total = format!("{clean}Total{}9\n", ",".repeat(header.matches(',').count()));
        for content in
            [format!("{}\n{rows}", header.to_uppercase().replace('_', " ")), total.replace(",,", ",1,"), total]
        {
            assert_eq!(events(&content).await, events(clean).await, "{content}");
        }
    }
}

#[tokio::test]
async fn a_cell_may_state_its_unit() {
    for column in ["duration_ms", "forward_ms"] {
        let stated = events(format!("step,{column}\n1,1.5 ms\n2,2s\n3,7 µs\n")).await;
        assert_eq!(stated, events(format!("step,{column}\n1,1.5\n2,2000\n3,0.007\n")).await);
        assert_eq!(stated[1]["duration_ns"], 2_000_000_000);
    }
}
