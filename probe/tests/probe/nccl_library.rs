//! NVIDIA's libnccl loads the plugin and drives it. The stub for CUDA writes x86-64 jumps.
#![cfg(target_arch = "x86_64")]

use std::io::BufRead;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use lagline_testing::{needs_python, nvidia, output_of};
use lagline_wire::{Clock, Kind, State};

use crate::live::{Collector, Job};
use crate::support::{compile, library};

/// Two machines that have only sockets between them, on loopback.
const NETWORK: [(&str, &str); 7] = [
    ("NCCL_SOCKET_IFNAME", "=lo"),
    ("NCCL_NET", "Socket"),
    ("NCCL_NET_PLUGIN", "none"),
    ("NCCL_IB_DISABLE", "1"),
    ("NCCL_RAS_ENABLE", "0"),
    ("NCCL_CUMEM_ENABLE", "0"),
    ("NCCL_CUMEM_HOST_ENABLE", "0"),
];

fn two_ranks() -> Job {
    let (folder, nccl) = (tempfile::tempdir().unwrap(), nvidia("nccl/lib/libnccl.so.2"));
    let path = |name| folder.path().join(name);
    std::fs::write(path("symbols"), output_of(Command::new("nm").arg(&nccl))).unwrap();
    compile("probe/tests/nccl/nvml.c", &path("libnvidia-ml.so.1"), ["-shared", "-fPIC"]);
    let headers = ["nccl", "cuda_runtime", "cuda_nvcc"].map(|wheel| format!("-I{}/include", nvidia(wheel).display()));
    let mut job = Command::new(compile("probe/tests/nccl/two_ranks.c", &path("job"), headers));
    job.arg(nccl).arg(path("symbols")).envs(NETWORK);
    Job::start(job.env("LD_LIBRARY_PATH", folder.path()).env("NCCL_PROFILER_PLUGIN", library()), folder)
}

needs_python! {
    #[test]
    fn the_real_library_reports_each_operation_with_the_kernels_own_time_and_those_that_hang() {
        let mut job = two_ranks();
        let collector = Collector::listen(&job.socket);
        let mut feeds = [collector.accept(), collector.accept()];
        feeds.iter_mut().for_each(|feed| drop(feed.operations(6)));
        feeds.sort_by_key(|feed| feed.sent.place);
        let hung = feeds[0].standing(|records| records.len() == 3 && records[1].state == State::Started);
        let idle = feeds[1].standing(|records| records.len() == 1);
        job.end();
        let ended_ns = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64;
        let numbers =
            |line: String| Some(line.strip_prefix("kernel ")?.split(' ').map(|n| n.parse().unwrap()).collect());
        let kernels: Vec<Vec<i64>> = (&mut job.output).lines().map(Result::unwrap).filter_map(numbers).collect();
        assert!(kernels.iter().any(|kernel| kernel[2] > 1), "no kernel had several channels");

        let sent = feeds.map(|feed| feed.read_to_end());
        for (rank, sent) in (0..).zip(&sent) {
            assert_eq!((sent.place, &*sent.sources["NCCL"]), ((rank, 2), ""));
            let mut events = sent.events.clone();
            events.sort_by_key(|event| (event.kind == Kind::P2p, event.seq));
            let rows = events.iter().map(|e| (&*sent.names[&e.name], e.seq, e.peer, e.bytes, e.duration_ns - rank));
            let expected = [
                ("nccl:all_reduce", 1, -1, 4 << 20, 1000),
                ("nccl:all_gather", 2, -1, 2000, 2000),
                ("nccl:all_reduce", 3, -1, 100, 3000),
                ("nccl:reduce_scatter", 4, -1, 8000, 4000),
                ("nccl:broadcast", 5, -1, 120, 5000),
                (["nccl:send", "nccl:recv"][rank as usize], 1, 1 - rank as i32, 2 << 20, 6000),
            ];
            assert_eq!(rows.collect::<Vec<_>>(), expected);
            for (event, kernel) in events.iter().zip(kernels.iter().filter(|kernel| kernel[0] == rank)) {
                assert!(
                    (kernel[1]..ended_ns).contains(&event.start_ns) && event.launch_ns <= event.start_ns,
                    "{event:?}"
                );
                assert_eq!((event.clock, event.peer_is_local, event.comm), (Clock::Device, false, events[0].comm));
            }
        }
        assert_eq!(sent[0].names[&hung[0].comm], sent[1].names[&idle[0].comm]);
        assert_eq!((&*sent[1].names[&idle[0].name], idle[0].kind, idle[0].seq), ("world [0-1]", Kind::Member, 5));
        let states = hung.iter().map(|record| (record.seq, record.state)).collect::<Vec<_>>();
        assert_eq!(states, [(7, State::Finished), (6, State::Started), (7, State::Scheduled)]);
        assert_eq!(sent[0].standings.last(), Some(&hung), "an abort must not wipe out the hang");
    }
}
