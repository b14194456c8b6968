use lagline_core::arrow::util::display::array_value_to_string;
use lagline_core::events::{self, Clock, Event, EventBuilder, Kind};

#[test]
fn each_field_of_an_event_lands_in_its_own_column() {
    let mut e = Event::new(Kind::Collective, "name");
    (e.job, e.host, e.comm, e.state, e.clock) =
        (Some("job"), Some("host"), Some("comm"), Some("state"), Some(Clock::Device));
    (e.world_size, e.rank, e.device, e.stream, e.stage) = (Some(1), Some(2), Some(3), Some(4), Some(5));
    (e.step, e.microbatch, e.start_ns, e.duration_ns) = (Some(6), Some(7), Some(i64::MAX), Some(9));
    (e.launch_ns, e.seq, e.peer, e.bytes) = (Some(10), Some(11), Some(12), Some(13));
    (e.attrs, e.job_run) = (&[("a", "b")], Some(14));

    let mut builder = EventBuilder::new();
    builder.push(&Event::new(Kind::Step, "earlier batch")).unwrap();
    builder.finish().unwrap();
    assert!(builder.is_empty());
    builder.push(&e).unwrap();
    builder.push(&Event::new(Kind::Step, "bare")).unwrap();
    let batch = builder.finish().unwrap();

    let row = |row| {
        let filled = batch.schema_ref().fields().iter().zip(batch.columns()).filter(|(_, array)| array.is_valid(row));
        let cells =
            filled.map(|(field, array)| format!("{}={}", field.name(), array_value_to_string(array, row).unwrap()));
        cells.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(batch.schema(), events::schema());
    assert_eq!(
        row(0),
        "job=job world_size=1 rank=2 host=host device=3 stream=4 stage=5 kind=collective name=name step=6 microbatch=7 \
         start_ns=9223372036854775807 duration_ns=9 launch_ns=10 comm=comm seq=11 peer=12 bytes=13 state=state \
         clock=device attrs={a: b} job_run=14"
    );
    assert_eq!(row(1), "kind=step name=bare job_run=1");
}

#[test]
fn a_kind_is_found_by_its_spelling() {
    assert!(Kind::ALL.iter().all(|&kind| Kind::parse(kind.as_str()) == Some(kind)));
    assert_eq!(Kind::parse("Kernel"), None);
}
