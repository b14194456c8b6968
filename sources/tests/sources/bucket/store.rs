//! Stores in object storage.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::executor::block_on;
use lagline_core::{BatchSource, Context, Filter, Message, Pipeline, Result, Settings, SourceFactory};
use lagline_sources::Store;
use lagline_store::{Contents, DataFile, InputInfo, Outcome, Snapshot, Writer};
use lagline_testing::needs_s3;
use lagline_testing::s3::Server;

use crate::run::Folder;
use crate::tables::only;

const STORE: &str = "s3://bucket/store";
const COMMIT: &str = "PUT /bucket/store/_commits/0";

fn writer() -> Result<Writer> {
    Writer::open(Path::new(STORE), "notes", &Context::new(Settings::default()))
}

fn staged(writer: &mut Writer) -> [DataFile; 1] {
    let (record, _, mut file) = writer.stage().unwrap();
    file.write_all(b"content").unwrap();
    writer.hand_in(&record).unwrap();
    [record]
}

/// How many files the store has committed. All have to be readable.
fn committed() -> usize {
    let snapshot = Snapshot::read(Path::new(STORE)).unwrap();
    let content = |file: &&DataFile| snapshot.open("notes", file).unwrap().1.metadata().unwrap().len();
    assert!(snapshot.files("notes").iter().all(|file| content(file) == 7));
    snapshot.files("notes").len()
}

fn answer_with(status: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\netag: \"0\"\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").into()
}

needs_s3! {
    #[test]
    fn the_server_lets_only_one_create_an_object_and_one_that_does_not_is_refused() {
        Server::for_this_process(|server| {
            for key in ["a", "b", "c"] {
                let create = |content| server.request(key, &["-XPUT", "-HIf-None-Match: *", "--data", content]).0;
                let contents = ["0", "1", "2", "3", "4", "5"];
                let statuses = std::thread::scope(|scope| {
                    contents.map(|content| scope.spawn(move || create(content))).map(|racer| racer.join().unwrap())
                });
                // In a race it can also answer 500, after which a client tries again.
                let winners: String = (0..6).filter(|at| statuses[*at] == 200).map(|at| contents[at]).collect();
                assert_eq!(create("late"), 412);
                assert_eq!(server.request(key, &[]), (200, winners.into_bytes()), "{statuses:?}");
            }
            server.relay.meddle(|request, answer| {
                if request.contains("if-none-match") {
                    *answer = answer_with("200 OK");
                }
            });
            assert!(writer().unwrap_err().to_string().contains("ignores If-None-Match"));
        });
    }

    #[test]
    fn only_a_silent_writer_is_cleared_up_after_and_then_it_cannot_commit() {
        Server::for_this_process(|server| {
            let mut slow = writer().unwrap();
            let first = staged(&mut slow);
            let mut other = writer().unwrap();
            slow.commit(&[], &first, &[]).unwrap();

            let second = staged(&mut slow);
            drop(std::mem::replace(&mut other, writer().unwrap()));
            other.recover_dead_writers(Duration::ZERO).unwrap();
            assert_eq!(server.keys("store/_staging").len(), 1, "only the new writer's lease");
            assert!(slow.commit(&[], &second, &[]).unwrap_err().to_string().contains("another has cleared up"));
            assert_eq!(committed(), 1);
        });
    }

    #[test]
    fn a_commit_whose_answer_is_lost_counts_once_and_keeps_its_files() {
        Server::for_this_process(|server| {
            let mut writer = writer().unwrap();
            let mut commit_with = |hash, answer: Vec<u8>, can_read: bool| {
                let mut lost = Some(answer);
                server.relay.meddle(move |request, answer| {
                    if !can_read && lost.is_none() && request.contains("/_commits/0") {
                        *answer = answer_with("403 Forbidden");
                    }
                    *answer = lost.take_if(|_| request.starts_with(COMMIT)).unwrap_or(answer.clone());
                });
                let files = staged(&mut writer);
                writer.commit(&[InputInfo::new(hash, hash, 1)], &files, &[])
            };
            // The library repeats the first of these requests, and gives the last up as it does one that timed out.
            let answers = [answer_with("503 Slow Down"), Vec::new(), answer_with("400 Bad Request")];
            for (hash, answer) in std::iter::zip(["repeated", "cut", "given up"], answers) {
                assert_eq!(commit_with(hash, answer, true).unwrap(), Outcome::Committed, "{hash}");
            }
            assert!(commit_with("in doubt", answer_with("400 Bad Request"), false).is_err());
            drop(writer);
            server.relay.meddle(|_, _| {});
            assert_eq!(committed(), 4);
            drop(self::writer());
            assert_eq!(["store/notes", "store/_staging"].map(|prefix| server.keys(prefix).len()), [4, 0]);
        });
    }

    #[test]
    fn a_reader_follows_a_file_that_is_replaced_under_it() {
        Server::for_this_process(|_| {
            let mut writer = writer().unwrap();
            let (old, new) = (staged(&mut writer), staged(&mut writer));
            writer.commit(&[], &old, &[]).unwrap();
            let Contents::Object(object) = writer.snapshot().find("notes", &old[0]).unwrap().file else { panic!() };
            writer.commit(&[], &new, &old).unwrap();
            assert_eq!(object.read(1..4).unwrap(), "ont");
        });
    }

    #[test]
    fn checksums_are_found_before_a_footer_of_any_length() {
        Server::for_this_process(|server| {
            // The checksums lie in the first range that is fetched, partly in it, and before it.
            for count in [250, 290, 330, 370, 410, 450, 900] {
                let column = |index| (format!("c{index}"), Arc::new(Int64Array::from(vec![index])) as ArrayRef);
                let (batch, table) = (RecordBatch::try_from_iter((0..count).map(column)).unwrap(), format!("t{count}"));
                let mut pipeline = Pipeline::new();
                let rows = pipeline.source_instance("rows", BatchSource::new(batch.schema(), [batch.clone()])).unwrap();
                pipeline.sink("store", &[rows], lagline_sinks::Store::new(STORE).table(&table)).unwrap();
                tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(pipeline.run()).unwrap();
                let mut source = Store::new(STORE).table(table).build(&Context::new(Settings::default())).unwrap();
                assert!(matches!(block_on(source.next()).unwrap(), Some(Message::Batch(read)) if read == batch));
            }
            assert_eq!(server.request("store/_commits/000000000007.json", &["-XDELETE"]).0, 204);
            assert!(writer().unwrap_err().to_string().contains("000000000007.json: this commit record is missing"));
        });
    }

    #[test]
    fn fewer_columns_and_row_groups_fetch_fewer_bytes() {
        const ROWS: i64 = 10 << 17;
        let noise = |row: i64| xxhash_rust::xxh3::xxh3_64(&row.to_le_bytes()) as i64;
        Server::for_this_process(|server| {
            let column = |values: Int64Array| Arc::new(values) as ArrayRef;
            let columns = [
                ("part", column((0..ROWS).map(|row| row >> 17).collect())),
                ("noise_ns", column((0..ROWS).map(noise).collect())),
            ];
            let (batch, mut pipeline) = (RecordBatch::try_from_iter(columns).unwrap(), Pipeline::new());
            let rows = pipeline.source_instance("rows", BatchSource::new(batch.schema(), [batch])).unwrap();
            pipeline.sink("store", &[rows], lagline_sinks::Store::new(STORE).table("noise")).unwrap();
            tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .build()
                .unwrap()
                .block_on(pipeline.run())
                .unwrap();

            // The values of one column, summed, and the bytes that it took.
            let read = |store: &Path, column: &str, filters: Vec<Filter>| {
                server.relay.take_fetched();
                let mut source = Store::new(store).table("noise").build(&Context::new(Settings::default())).unwrap();
                let (mut scan, mut sum) = (only(&[column]), 0_i64);
                scan.filters = filters;
                source.narrow(&scan);
                while let Some(Message::Batch(batch)) = block_on(source.next()).unwrap() {
                    let values = lagline_core::columns::integers(&batch, column).unwrap();
                    sum = values.values().iter().copied().fold(sum, i64::wrapping_add);
                }
                (sum, server.relay.take_fetched())
            };
            let sum_of = |rows: std::ops::Range<i64>| rows.map(noise).fold(0, i64::wrapping_add);
            let (sum, all) = read(STORE.as_ref(), "noise_ns", Vec::new());
            assert!(sum == sum_of(0..ROWS) && (10 << 20..11 << 20).contains(&all), "{all}");
            let (sum, of_group) = read(STORE.as_ref(), "noise_ns", vec![Filter::Between("part".into(), 3, 3)]);
            assert!(sum == sum_of(3 << 17..4 << 17) && of_group < all / 6, "{of_group}");
            let (sum, of_column) = read(STORE.as_ref(), "part", Vec::new());
            assert!(sum == 45 << 17 && of_column < all / 20, "{of_column}");

            let copy = Folder::new();
            server.download("store", copy.path());
            assert_eq!(read(copy.path(), "noise_ns", Vec::new()), (sum_of(0..ROWS), 0));

            // Damage fails the reads that need those bytes, in a bucket and on a disk.
            let key = server.keys("store/noise").remove(0);
            let path = copy.path().join(key.strip_prefix("store/").unwrap());
            let mut content = std::fs::read(&path).unwrap();
            content[1 << 19] ^= 1;
            std::fs::write(&path, content).unwrap();
            server.upload(&path, &key);
            for store in [STORE.as_ref(), copy.path()] {
                assert_eq!(read(store, "part", Vec::new()).0, 45 << 17);
                let mut source = Store::new(store).table("noise").build(&Context::new(Settings::default())).unwrap();
                let error = block_on(source.next()).unwrap_err().to_string();
                assert!(error.contains(&format!("{}: damaged file", path.file_name().unwrap().display())), "{error}");
            }
        });
    }
}
