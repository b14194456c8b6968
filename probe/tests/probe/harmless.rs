//! The job goes on whatever happens to the collector, and what is lost is counted.

use lagline_wire::{Kind, SOCKET_VARIABLE};

use crate::live::{Collector, Job, connected, dropped, lost_steps, operations};
use crate::support::Sent;

const BACKLOG: &str = "the collector was slow or gone";
/// Several times what the probe and the socket can hold.
const FLOOD: usize = 400_000;

/// Goes on until `count` operations have got a slot. Returns how many it made.
fn flood(job: &mut Job, context: u64, count: usize) -> usize {
    let (mut made, mut taken) = (0, 0);
    while taken < count {
        let burst = (count - taken).min(8_000);
        let new = job.ask(format!("finished {context} {burst}")) as usize;
        (made, taken) = (made + burst, taken + new);
        if new < burst {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
    made
}

fn accounted(sent: &Sent) -> usize {
    operations(sent).count() + dropped(sent)
}

#[test]
fn with_no_socket_named_nccl_is_asked_for_nothing() {
    let mut job = Job::scripted(5, &[(SOCKET_VARIABLE, "")]);
    let context = job.ask("init 1 2 0 null");
    assert_eq!((job.ask("mask"), job.ask(format!("finished {context} 10"))), (0, 0));
    job.ask(format!("finalize {context}"));
    job.end();
}

#[test]
fn a_job_ends_well_with_no_collector_and_with_one_that_never_reads() {
    let mut alone = Job::scripted(5, &[]);
    let context = alone.ask("init 1 2 0 null");
    flood(&mut alone, context, 100);
    alone.end();

    let (mut job, _stuck, world) = connected(5);
    flood(&mut job, world, FLOOD / 2);
    job.end();
}

#[test]
fn a_collector_that_comes_late_gets_the_first_events_and_the_count_of_the_rest() {
    let mut job = Job::scripted(5, &[]);
    let context = job.ask("init 1 2 0 null");
    job.ask("step 4");
    let made = flood(&mut job, context, FLOOD / 4);
    let mut feed = Collector::listen(&job.socket).accept();
    let sent = feed.until(|sent| accounted(sent) >= made && lost_steps(sent) == [4]);
    assert_eq!((accounted(sent), operations(sent).next().unwrap().seq), (made, 1));
    assert!(sent.dropped[BACKLOG] > 0);
}

#[test]
fn a_stuck_collector_costs_bounded_memory_and_every_event_is_sent_or_counted() {
    let (mut job, mut feed, world) = connected(5);
    let mut made = flood(&mut job, world, FLOOD / 2);
    let kilobytes = job.ask("memory");
    made += flood(&mut job, world, FLOOD);
    // Kept, these would take 30 MB.
    assert!(job.ask("memory") < kilobytes + 8_000);
    let sent = feed.until(|sent| sent.events.len() + dropped(sent) >= made);
    assert_eq!(accounted(sent), made);
    assert!(sent.dropped[BACKLOG] > FLOOD as u64);
}

#[test]
fn a_collector_that_never_catches_up_is_still_told_which_steps_are_whole() {
    let (mut job, mut feed, world) = connected(5);
    job.ask("step 0");
    flood(&mut job, world, FLOOD / 2);
    // Each round makes several times what it reads.
    for step in 1.. {
        job.ask(format!("step {step}"));
        flood(&mut job, world, 8_000);
        (0..3).for_each(|_| assert!(feed.read_some()));
        if feed.sent.progress.last().is_some_and(|(progress, _)| progress.step > 0) {
            break;
        }
        assert!(step < 300, "no progress came");
    }
    feed.sent.assert_progress_is_true();
    assert!(lost_steps(&feed.sent).contains(&0));
}

#[test]
fn a_restarted_collector_is_greeted_and_told_the_names_and_the_losses() {
    let (mut job, mut first, world) = connected(5);
    job.ask("step 1");
    flood(&mut job, world, 1);
    first.operations(1);
    job.ask("step 2");
    let made = flood(&mut job, world, FLOOD / 2);
    job.ask("step 3");
    // Writing to it now raises SIGPIPE, unless the probe prevents that.
    drop(first);

    let mut second = Collector::listen(&job.socket).accept();
    second.until(|sent| sent.progress.last().is_some_and(|(progress, _)| progress.step == 3));
    flood(&mut job, world, 1);
    let sent = second.until(|sent| operations(sent).last().is_some_and(|event| event.step == 3));
    let last = operations(sent).last().unwrap();
    assert_eq!((&*sent.names[&last.name], &*sent.names[&last.comm]), ("nccl:all_reduce", "0x00000000000000ab"));
    assert_eq!((sent.place, &*sent.sources["NCCL"]), ((1, 4), ""));
    assert!(lost_steps(sent).contains(&2));
    // Only what lay in the dead collector's socket is unaccounted for.
    assert!((made - 10_000..=made + 10).contains(&accounted(sent)), "{} of {made}", accounted(sent));
    job.end();
}

#[test]
fn at_exit_the_last_events_go_out_even_after_nccl_has_unloaded_the_library() {
    let (mut job, mut feed, world) = connected(5);
    let operation = job.ask(format!("collective {world} AllReduce ncclInt8 1 1"));
    feed.standing(|records| records.len() == 2);
    let channel = job.ask(format!("channel {operation} 10"));
    job.ask(format!("end {channel} 20"));
    job.ask(format!("finalize {world}"));
    assert_eq!(job.ask("unload"), 0);
    job.end();
    let sent = feed.read_to_end();
    assert_eq!((operations(&sent).count(), dropped(&sent), sent.said_goodbye), (1, 0, true));
    assert!(sent.standings.last().unwrap().iter().all(|record| record.kind == Kind::Member));
}

#[test]
fn a_forked_child_sends_only_its_own_events_and_losses() {
    let mut job = Job::scripted(5, &[]);
    let context = job.ask("init 1 2 0 null");
    // With no collector yet, the parent has queued events and untold losses.
    let made = flood(&mut job, context, FLOOD / 4);
    let collector = Collector::listen(&job.socket);
    assert_eq!(job.ask("worker"), 0);
    let mut feeds = [collector.accept(), collector.accept()];
    feeds.iter_mut().for_each(|feed| drop(feed.operations(1)));
    feeds.sort_by_key(|feed| feed.sent.place);
    let [mut parent, child] = feeds;

    let child = child.read_to_end();
    assert_eq!((child.place, child.events.len(), dropped(&child)), ((1, 2), 1, 0));
    let made = made + flood(&mut job, context, 1);
    let parent = parent.until(|sent| sent.events.len() + dropped(sent) >= made);
    assert_eq!((accounted(parent), parent.said_goodbye), (made, false));
}

#[test]
fn a_child_that_lives_on_does_not_hide_its_parents_death() {
    let (mut job, feed, _) = connected(5);
    job.ask("idler");
    job.kill();
    assert!(!feed.read_to_end().said_goodbye);
}

#[test]
fn the_probes_thread_takes_no_signal() {
    let (mut job, _feed, _) = connected(5);
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGUSR1, libc::SIGCHLD] {
        assert_eq!(job.ask(format!("signal {signal}")), 1, "signal {signal}");
    }
}
