//! Seeded random numbers. Each purpose has its own numbers, so that taking a fault away changes no other draw.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Job,
    Hardware,
    Model,
    Noise,
    Length,
    Stall,
    Clock,
}

pub(super) struct Random(Xoshiro256PlusPlus);

impl Random {
    pub(super) fn new(seed: u64, purpose: Purpose, keys: &[usize]) -> Self {
        let seeded = Xoshiro256PlusPlus::seed_from_u64;
        let keys = keys.iter().map(|&key| key as u64).chain([purpose as u64]);
        Self(keys.fold(seeded(seed), |mut numbers, key| seeded(numbers.random::<u64>() ^ key)))
    }

    pub(super) fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.0.random::<f64>()
    }

    /// Evenly on a logarithmic scale, to three decimals.
    pub(super) fn scale(&mut self, low: f64, high: f64) -> f64 {
        (self.between(low.ln(), high.ln()).exp() * 1e3).round() / 1e3
    }

    /// A log-normal factor about 1.
    pub(super) fn wobble(&mut self, deviation: f64) -> f64 {
        (deviation * self.0.sample::<f64, _>(StandardNormal)).exp()
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    pub(super) fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
