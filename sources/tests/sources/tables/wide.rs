use std::sync::Arc;

use arrow::array::{Float64Array, Int64Array, StringArray};
use lagline_core::{Filter, Scan};
use lagline_sources::Files;
use serde_json::{Value, json};

use super::events::{parquet, read, refusal};
use super::{Output, only};

/// The events, each as the values of these columns with spaces between them.
fn lines(output: &Output, columns: &str) -> Vec<String> {
    let line = |row: &Value| columns.split(' ').map(|name| row[name].to_string().replace('"', "")).collect::<Vec<_>>();
    output.rows().as_array().unwrap().iter().map(|row| line(row).join(" ")).collect()
}

async fn events(content: impl AsRef<[u8]>, columns: &str) -> Vec<String> {
    lines(&read(content, &Scan::default()).await.unwrap(), columns)
}

#[tokio::test]
async fn each_time_of_a_benchmark_is_an_event_in_any_format() {
    let json = "{\"variant\":\"a\",\"round\":0,\"host_us\":2.5}\n\
        {\"variant\":\"b\",\"round\":1,\"host_us\":3,\"event_interval_ms\":0.25}";
    let table = parquet(
        vec![
            ("variant", Arc::new(StringArray::from(vec!["a", "b"]))),
            ("round", Arc::new(Int64Array::from(vec![0, 1]))),
            ("host_us", Arc::new(Float64Array::from(vec![2.5, 3.0]))),
            ("event_interval_ms", Arc::new(Float64Array::from(vec![None, Some(0.25)]))),
        ],
        1,
    );
    let texts = [
        json,
        "variant,round,host_us,event_interval_ms\na,0,2.5,\nb,1,3,0.25\n",
        "Results\n\nImpl;Trial;Host [µs];Event interval (ms)\r\na;0;2,5;NA\r\nb;1;3;0,25\r\n",
    ];
    for content in texts.map(Vec::from).into_iter().chain([table]) {
        assert_eq!(
            events(content, "kind name clock step duration_ns").await,
            ["phase a/host host 0 2500", "phase b/host host 1 3000", "phase b/event_interval device 1 250000"]
        );
    }
}

#[tokio::test]
async fn labels_are_added_until_they_tell_the_rows_apart() {
    for (table, expected) in [
        ("host_us,gpu_us\n1,2\n3,\n", "host gpu host"),
        ("flavour,time_ms\na,1\nb,2\n", "a/time b/time"),
        ("variant,round,duration_ms\na,0,1\n", "a/duration"),
        ("variant,round,launch_us,kernel_us\na,0,1,2\n", "a/launch a/kernel"),
        (
            "device,op,dtype,t_ms\nA100,mm,bf16,1\nA100,mm,fp8,1\nA100,add,bf16,1\nA100,add,fp8,1\n",
            "mm/bf16/t mm/fp8/t add/bf16/t add/fp8/t",
        ),
        ("case,size,rep,t_ms\na,8,0,1\na,16,0,1\na,8,1,1\n", "a/size=8/t a/size=16/t a/size=8/t"),
        ("variant,round,order,note,t_ms\na,0,1,cold,1\nb,0,0,warm,1\na,1,0,warm,1\nb,1,1,warm,1\n", "a/t b/t a/t b/t"),
        ("kind,latency_ms_p50,latency_ms_std\ngemm,1,1\nconv,1,1\n", "gemm/latency_p50 conv/latency_p50"),
    ] {
        assert_eq!(events(table, "name").await.join(" "), expected, "{table}");
    }
}

#[tokio::test]
async fn rates_moments_and_secrets_are_no_events() {
    let table = "variant,tokens/s,GB_s,images_per_sec,timestamp_ms,time_s,timeout_s,command,ms/iter\n\
        a,1,2,3,4,1700000000,6,run --token=x,7\n";
    let output = read(table, &only(&["name", "duration_ns", "attrs"])).await.unwrap();
    let attrs = json!({"variant": "a", "tokens/s": "1", "GB_s": "2", "images_per_sec": "3", "timestamp_ms": "4",
        "time_s": "1700000000", "timeout_s": "6"});
    assert_eq!(output.rows(), json!([{"name": "a/iter", "duration_ns": 7_000_000, "attrs": attrs}]));

    let running: String = (1..10).map(|step| format!("{step},{step}.5,1\n")).collect();
    assert_eq!(events(format!("step,elapsed_s,dt_s\n{running}"), "name duration_ns").await, ["step 1000000000"; 9]);
    let error = refusal(format!("step,elapsed_s,rank\n{running}")).await;
    assert!(error.contains("\"elapsed_s\" holds the readings of a clock"), "{error}");
}

#[tokio::test]
async fn a_table_of_steps_gives_steps_and_phases() {
    for (table, expected) in [
        (
            "step,rank,forward_ms,optimizer_step_ms,step_time_ms\n7,1,1,2,4\n",
            &["1 7 phase forward", "1 7 phase optimizer_step", "1 7 step step"][..],
        ),
        ("iteration,iter_time_s,model\n7,1,llama\n", &["null 7 step step"]),
        ("Global Step,Global Rank,Total (s),Data (s)\n7,1,1,1\n", &["1 7 step step", "1 7 phase data"]),
        ("rank,step,phase,time_ms\n1,7,forward,1\n1,7,total,2\n", &["1 7 phase forward", "1 7 step step"]),
        ("rank,step_ms\n0,1\n1,1\n0,1\n", &["0 0 step step", "1 0 step step", "0 1 step step"]),
        ("step,rank0_ms,rank1_ms\n7,1,2\n", &["0 7 step step", "1 7 step step"]),
    ] {
        assert_eq!(events(table, "rank step kind name").await, expected, "{table}");
    }
    let timed = events("step,start_s,gpu_ms,step_ms\n1,5,1,2\n", "name clock start_ns").await;
    assert_eq!(timed, ["gpu device null", "step host 5000000000"]);
}

#[tokio::test]
async fn a_table_of_events_keeps_its_meaning() {
    let output = read("step,name,duration_ms,queue_ms,variant\n1,a,2,3,b\n", &only(&["kind", "name", "attrs"])).await;
    let expected = json!([{"kind": "step", "name": "a", "attrs": {"queue_ms": "3", "variant": "b"}}]);
    assert_eq!(output.unwrap().rows(), expected);
    let other_names = events("iteration,kind,name,time_ms\n1,kernel,a,2\n", "step kind name duration_ns").await;
    assert_eq!(other_names, ["1 kernel a 2000000"]);
}

#[tokio::test]
async fn any_subset_of_the_columns_will_do() {
    for column in ["rank", "step", "name"] {
        assert_eq!(events(format!("{column},duration_ms\n3,1\n"), column).await, ["3"]);
        assert_eq!(events(format!("{column}\n3\n"), column).await, ["3"]);
    }
    let devices = "rank,device,stage,duration_ms\nrank0,cuda:2,train,1\n1,GPU 3,eval,1\n2,cpu,eval,1\n";
    let expected = ["0 2 {stage:train}", "1 3 {stage:eval}", "2 null {stage:eval}"];
    assert_eq!(events(devices, "rank device attrs").await, expected);
}

#[tokio::test]
async fn files_named_for_their_ranks_are_one_job_and_other_tables_are_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in [
        ("rank0.csv", "step,duration_ms\n1,1\n"),
        ("steps_rank_01.csv", "step,step_time_ms\n1,2\n"),
        ("rank7.csv", "rank,step,duration_ms\n2,1,3\n"),
        ("loss.csv", "step,loss,lr\n1,2,3\n2,2,3\n"),
        ("sales.csv", "year,sales_us\n1,2\n2,2\n"),
        ("songs.csv", "name,duration,artist\nHelp,138,The Beatles\nYes,1,No\n"),
        ("hosts.csv", "rank,host\n0,a\n1,b\n"),
        ("config.json", "{\"name\": \"run\", \"poll_ms\": 5}"),
    ] {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let output = Output::of(Files::new([folder.path()]), &Scan::default()).await.unwrap();
    assert_eq!(lines(&output, "job rank duration_ns"), ["run-1 0 1000000", "run-1 1 2000000", "run-1 2 3000000"]);
    let count = |text| output.notices.iter().filter(|notice| notice.contains(text)).count();
    assert_eq!((count("its name gave the rank"), count("skipped: holds no timings")), (2, 5));
}

#[tokio::test]
async fn a_bad_time_costs_only_its_event_and_a_unit_is_never_guessed() {
    let output = read("step,a_ms,b_ms\n1,OOM,2\n2,3,-1\n", &Scan::default()).await.unwrap();
    assert_eq!(lines(&output, "step name"), ["1 b", "2 a"]);
    assert!(output.notices[0].ends_with(r#"line 2, value "OOM": dropped: a value of "a_ms" that is not a number"#));
    assert!(output.notices[1].ends_with(r#"line 3, value "-1": dropped: a value of "b_ms" that is negative"#));
    let error = refusal("step,step_time\n1,2\n2,2\n").await;
    assert!(error.contains(r#""step_time" has no unit; call it step_time_ns"#), "{error}");
}

#[tokio::test]
async fn a_filter_on_events_skips_no_rows_of_a_wide_table() {
    let column = |value| Arc::new(Int64Array::from(vec![value]));
    let content = parquet(vec![("variant", column(1)), ("duration_ns", column(1)), ("gpu_ns", column(50))], 1);
    let mut scan = only(&["name", "duration_ns"]);
    scan.filters.push(Filter::Between("duration_ns".into(), 40, 60));
    assert!(lines(&read(content, &scan).await.unwrap(), "name").contains(&"1/gpu".into()));
}

lagline_testing::needs_shared! {
    #[tokio::test]
    async fn the_launch_benchmark_has_its_published_medians() {
        let path = lagline_testing::shared("reference/launch-benchmark.jsonl");
        let output = Output::of(Files::new([path]), &Scan::default()).await.unwrap();
        let rows = output.rows().as_array().unwrap().clone();
        assert_eq!((rows.len(), output.notices), (21 + 6 * 21 * 4, Vec::new()));
        let median = |name: &str, clock: &str| {
            let named = || rows.iter().filter(|row| row["name"] == name && row["clock"] == clock);
            assert!(named().map(|row| row["step"].as_i64().unwrap()).eq(0..21), "{name}");
            let mut times: Vec<i64> = named().map(|row| row["duration_ns"].as_i64().unwrap()).collect();
            times.sort_unstable();
            times[10]
        };
        for (variant, expected) in [("fused_graph", 48_449), ("fused_stream", 49_109), ("cudnn_graph", 49_477),
            ("cudnn_stream", 50_096), ("staged_graph", 162_596), ("staged_stream", 167_436)]
        {
            assert_eq!(median(&format!("{variant}/event_interval"), "device"), expected);
        }
        let enqueue = |variant| (median(&format!("{variant}/host_enqueue"), "host") + 5) / 10;
        assert_eq!((enqueue("staged_stream"), enqueue("staged_graph")), (803, 200));
    }
}
