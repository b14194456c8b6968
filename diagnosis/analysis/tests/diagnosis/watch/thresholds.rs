//! Users' thresholds decide when an alert opens and closes.

use lagline_diagnosis::{Alert, Thresholds, Watch};

use super::timers::Timers;
use super::watch_with;

/// Of a job whose rank 2 is slow in steps 14 to 33.
fn alerts(settings: &str) -> Vec<Alert> {
    let mut thresholds = Thresholds::default();
    thresholds.set(settings).unwrap();
    watch_with(Watch::default().thresholds(thresholds), &Timers::new(8).healthy(14).slow(20, 1.6).healthy(12).take())
}

#[test]
fn thresholds_move_the_steps_at_which_an_alert_opens_and_closes() {
    let steps = |settings| Vec::from_iter(alerts(settings).iter().filter_map(|alert| alert.at_step));
    assert_eq!(steps(""), [15, 41]);
    assert_eq!(steps("early_alerts.min_cost=1, alerts.min_cpu_steps=10, alerts.recovery_steps=3"), [23, 36]);
}

#[test]
fn a_window_of_one_step_cannot_show_an_onset() {
    assert_eq!(alerts("evaluations.window_steps=1, evaluations.min_steps=1, evaluations.max_lag_steps=1e15"), []);
}
