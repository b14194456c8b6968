//! Kernel timing, against the stub CUPTI and parts of the real one.

use std::path::PathBuf;
use std::process::Command;

use lagline_testing::{needs_python, nvidia, output_of, stubs};
use lagline_wire::{Clock, Kind, NONE};

use crate::cuda_events::{job, lost_steps};
use crate::support::{Sent, record};

fn real() -> PathBuf {
    nvidia("cuda_cupti/lib/libcupti.so.12")
}

fn stub() -> PathBuf {
    stubs().join("libcupti.so.12")
}

/// The job loads `libraries` before the driver would start.
fn run(scene: &str, libraries: &[PathBuf], environment: &[(&str, &str)]) -> Sent {
    let folder = tempfile::tempdir().unwrap();
    let mut job = job("kernels.c", folder.path(), &[]);
    let sent = record(job.arg(scene).args(libraries).envs(environment.iter().copied())).1.remove(0);
    sent.assert_progress_is_true();
    sent
}

/// Step, kind, name and bytes, by duration.
fn work(sent: &Sent) -> Vec<(i64, Kind, &str, i64)> {
    let mut work = Vec::from_iter(sent.events.iter().filter(|event| event.clock == Clock::Device));
    work.sort_by_key(|event| event.duration_ns);
    assert!(work.iter().all(|event| (event.device, event.stream) == (1, 7)));
    assert!(work.iter().all(|event| 0 < event.launch_ns && event.launch_ns <= event.start_ns));
    work.iter().map(|event| (event.step, event.kind, &*sent.names[&event.name], event.bytes)).collect()
}

const KINDS: [(i64, Kind, &str, i64); 9] = [
    (0, Kind::Kernel, "void at::gemm<float>(float*)", NONE),
    (0, Kind::Kernel, "f", NONE),
    (0, Kind::Memory, "Memcpy HtoD", 64),
    (0, Kind::Memory, "Memset", 32),
    (1, Kind::Kernel, "node", NONE),
    (1, Kind::Kernel, "node", NONE),
    (1, Kind::P2p, "ncclDevKernel_SendRecv()", NONE),
    (1, Kind::Collective, "ncclDevKernel_AllReduce()", NONE),
    (1, Kind::Collective, "ncclSymkDevKernel_AllReduce", NONE),
];

needs_python! {
    #[test]
    fn work_is_named_and_has_its_step_with_the_real_walk_and_with_longer_records() {
        let real = real();
        for environment in [&[][..], &[("STUB_REAL_CUPTI", real.to_str().unwrap())]] {
            let sent = run("kinds", &[stub(), "libstdc++.so.6".into()], environment);
            assert_eq!(work(&sent), KINDS);
            assert_eq!((&*sent.sources["CUPTI"], sent.dropped.len(), lost_steps(&sent)), ("", 0, vec![]));
        }
    }

    #[test]
    fn what_the_nccl_plugin_reports_is_left_to_it_and_names_stay_mangled_without_a_demangler() {
        let sent = run("kinds", &[stub()], &[("WITH_NCCL_PLUGIN", "1")]);
        let work = work(&sent);
        assert_eq!((work[0].2, &work[1..6], &work[6..]), ("_ZN2at4gemmIfEEvPT_", &KINDS[1..6], &KINDS[8..]));
        assert!(sent.dropped.is_empty());
    }

    #[test]
    fn a_step_is_not_whole_until_its_kernels_have_come() {
        let sent = run("ahead", &[stub()], &[]);
        let kernels = sent.of_kind(Kind::Kernel);
        assert_eq!((kernels.len(), sent.dropped.len()), (3000, 0));
        assert!(kernels.iter().all(|kernel| kernel.duration_ns == kernel.step + 1));
    }

    #[test]
    fn lost_records_are_counted_and_spoil_their_steps() {
        let sent = run("losses", &[stub()], &[]);
        assert_eq!(work(&sent), [(0, Kind::Kernel, "whole", NONE), (2, Kind::Kernel, "dropped", NONE)]);
        let counts = Vec::from_iter(sent.dropped.iter().map(|(reason, count)| (&**reason, *count)));
        assert_eq!(counts, [("CUPTI dropped records", 2), ("CUPTI had no times for a kernel", 1)]);
        assert_eq!(lost_steps(&sent), [1, 2]);
    }

    #[test]
    fn silence_is_reported_and_lets_the_steps_go_on() {
        let sent = run("taken-over", &[stub()], &[]);
        assert!(sent.sources["CUPTI"].starts_with("it has stopped reporting kernels"), "{:?}", sent.sources);
        assert_eq!((work(&sent).len(), lost_steps(&sent)), (1, vec![1]));
    }

    #[test]
    fn it_says_why_it_is_off_and_the_job_runs() {
        let cases = [
            ("STUB_SUBSCRIBE", "39", "another profiler or a debugger is using CUPTI"),
            ("STUB_ENABLE", "27", "cuptiActivityEnable failed with status 27"),
            ("STUB_VERSION", "18", "libcupti.so.12 has version 18, and lagline knows only"),
        ];
        for (variable, value, obstacle) in cases {
            let sent = run("off", &[stub()], &[(variable, value)]);
            assert!(sent.sources["CUPTI"].contains(obstacle), "{:?}", sent.sources);
            assert_eq!(sent.of_kind(Kind::Step).len(), 1);
        }
    }

    #[test]
    fn the_real_library_is_found_beside_the_jobs_runtime_and_needs_a_driver() {
        let sent = run("off", &[nvidia("cuda_runtime/lib/libcudart.so.12")], &[]);
        let has_driver =
            output_of(Command::new("sh").args(["-c", "PATH=$PATH:/sbin ldconfig -p"])).contains("libcuda.so.1");
        let obstacle = "cuptiSubscribe failed with status 15 (CUPTI_ERROR_NOT_INITIALIZED)";
        assert_eq!(sent.sources["CUPTI"], if has_driver { "" } else { obstacle });
    }

    #[test]
    fn cupti_13_is_called_only_with_a_driver_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let thirteen = folder.path().join("libcupti.so.13");
        std::fs::copy(stub(), &thirteen).unwrap();
        let sent = run("off", std::slice::from_ref(&thirteen), &[]);
        assert!(sent.sources["CUPTI"].ends_with("libcupti.so.13 needs a driver for CUDA 13"), "{:?}", sent.sources);
        let sent = run("kinds", &[thirteen, stubs().join("libcuda.so.1")], &[("STUB_VERSION", "130001")]);
        assert_eq!(work(&sent).len(), KINDS.len());
    }

    #[test]
    fn the_copy_that_the_job_has_loaded_comes_first() {
        let sent = run("kinds", &[nvidia("cuda_runtime/lib/libcudart.so.12"), stub()], &[]);
        assert_eq!(work(&sent).len(), KINDS.len());
    }
}
