//! The schedule from Rust: the published results, the shape of 1F1B, and what is refused.

use lagline_simulator::schedule::{Direction, Order, Plan, Schedule};
use lagline_testing::{needs_shared, shared};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

fn published(key: &str) -> Vec<Value> {
    let file = std::fs::read(shared("reference/pipeline-schedule.json")).unwrap();
    serde_json::from_slice::<Value>(&file).unwrap()[key].as_array().unwrap().clone()
}

#[track_caller]
fn assert_matches(actual: Value, expected: &Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert!((actual[key].as_f64().unwrap() - value.as_f64().unwrap()).abs() < 1e-9, "{actual} against {expected}");
    }
}

fn fixed_work(overhead: f64) -> Schedule {
    Schedule::new([32.0]).backward([32.0]).stages(4).total(true).overhead(overhead)
}

needs_shared! {
    #[test]
    fn the_published_sweep_is_reproduced() {
        let rows = published("fixed_work_sweep");
        assert_eq!(rows.len(), 32);
        for row in rows {
            let schedule = fixed_work(row["overhead"].as_f64().unwrap());
            let plan = schedule.microbatches(row["microbatches"].as_u64().unwrap() as usize).plan().unwrap();
            assert_matches(json!(plan.outcome), &row);
        }
    }

    #[test]
    fn the_published_timelines_are_reproduced() {
        for (key, times) in [("balanced_forward", [1.0; 4]), ("imbalanced_forward", [1.0, 1.0, 2.0, 1.0])] {
            let (mut timeline, rows) = (Schedule::new(times).microbatches(4).plan().unwrap().timeline, published(key));
            timeline.sort_by_key(|pass| (pass.microbatch, pass.stage));
            assert_eq!(timeline.len(), rows.len());
            timeline.iter().zip(&rows).for_each(|(pass, row)| assert_matches(json!(pass), row));
        }
    }
}

#[test]
fn overhead_lowers_the_best_number_of_microbatches() {
    let best = |schedule: Schedule| schedule.plan().unwrap().best_microbatches;
    assert_eq!([0.0, 0.1, 0.5].map(|overhead| best(fixed_work(overhead))), [128, 32, 16]);
    assert_eq!(best(fixed_work(0.5).sweep(1..=64)), 14);
    assert_eq!(best(Schedule::new([0.7]).total(true).sweep(1..=64)), 1, "one stage gains nothing");
}

#[test]
fn one_forward_one_backward_holds_fewer_microbatches_for_the_same_step() {
    let plan = |order| Schedule::new([1.0; 4]).backward([2.0]).microbatches(8).order(order).plan().unwrap();
    let in_flight = |plan: &Plan| Vec::from_iter(plan.stages.iter().map(|stage| stage.most_in_flight));
    let (gpipe, alternating) = (plan(Order::GPipe), plan(Order::OneForwardOneBackward));
    assert_eq!((gpipe.outcome.elapsed, in_flight(&gpipe)), (33.0, vec![8; 4]));
    assert_eq!((alternating.outcome.elapsed, in_flight(&alternating)), (33.0, vec![4, 3, 2, 1]));
    assert!(alternating.stages.iter().all(|stage| (stage.busy, stage.bubble) == (24.0, 9.0)));
}

#[test]
fn each_pass_starts_as_soon_as_its_stage_and_its_input_are_ready() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for order in [Order::GPipe, Order::OneForwardOneBackward].repeat(50) {
        let (stages, microbatches) = (random.random_range(1..7), random.random_range(1..10));
        let [forward, backward] = [(); 2].map(|()| Vec::from_iter((0..stages).map(|_| random.random_range(0.1..5.0))));
        let schedule = Schedule::new(forward).backward(backward).microbatches(microbatches).order(order);
        let timeline = schedule.sweep([1]).plan().unwrap().timeline;
        assert_eq!(timeline.len(), 2 * stages * microbatches);
        for (index, pass) in timeline.iter().enumerate() {
            let input = match pass.direction {
                Direction::Backward if pass.stage + 1 == stages => (pass.stage, Direction::Forward),
                Direction::Backward => (pass.stage + 1, Direction::Backward),
                _ => (pass.stage.wrapping_sub(1), Direction::Forward),
            };
            let inputs = timeline.iter().filter(|other| other.microbatch == pass.microbatch);
            let inputs = inputs.filter(|other| (other.stage, other.direction) == input);
            let earlier = timeline[..index].iter().filter(|other| other.stage == pass.stage);
            assert_eq!(pass.start, inputs.chain(earlier).map(|other| other.finish).fold(0.0, f64::max), "{pass:?}");
        }
    }
}

#[test]
fn bad_and_huge_numbers_are_refused_by_name() {
    let good = || Schedule::new([1.0, 2.0]).microbatches(4);
    let cases = [
        ("forward", Schedule::new([]).microbatches(4)),
        ("forward", Schedule::new([1.0, f64::NAN]).microbatches(4)),
        ("forward", Schedule::new([1e308]).microbatches(4)),
        ("forward", Schedule::new([1.0; 2000]).microbatches(4)),
        ("forward", good().stages(3)),
        ("backward", good().backward([-1.0])),
        ("stages", good().stages(0)),
        ("stages", good().stages(usize::MAX)),
        ("microbatches", Schedule::new([1.0])),
        ("microbatches", good().microbatches(0)),
        ("microbatches", good().microbatches(usize::MAX)),
        ("overhead", good().overhead(f64::INFINITY)),
        ("sweep", good().sweep([0])),
        ("sweep", good().sweep(1..100_000)),
    ];
    for (option, schedule) in cases {
        let error = schedule.plan().unwrap_err().to_string();
        assert!(error.starts_with(&format!("option `{option}`")), "{option}: {error}");
    }
}
