/// A sum of floats that is rounded only once, and so is the same in any order.
///
/// The values and their sum have to be finite.
///
/// ```
/// let sum: lagline_operators::ExactSum = [1e16, 1.0, -1e16].into_iter().collect();
/// assert_eq!(sum.total(), 1.0);
/// ```
#[derive(Clone, Debug, Default)]
pub struct ExactSum {
    /// Floats that share no bits, smallest first, whose sum is exact (Shewchuk's expansion).
    parts: Vec<f64>,
}

/// The rounded sum, and what rounding left out.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

impl ExactSum {
    /// Adds a value.
    #[inline]
    pub fn add(&mut self, mut value: f64) {
        self.parts.retain_mut(|part| {
            (value, *part) = two_sum(value, *part);
            part.abs() > 0.0
        });
        self.parts.push(value);
    }

    /// The float nearest to the true sum.
    pub fn total(&self) -> f64 {
        let mut parts = self.parts.iter().rev();
        let (mut total, mut error) = (0.0, 0.0);
        while error == 0.0
            && let Some(&part) = parts.next()
        {
            (total, error) = two_sum(total, part);
        }
        // What looked like a tie between two floats is none if smaller parts lean the same way.
        let leans_on = parts.next().is_some_and(|part| (*part > 0.0) == (error > 0.0));
        let neighbour = total + 2.0 * error;
        if leans_on && neighbour - total == 2.0 * error { neighbour } else { total }
    }
}

impl FromIterator<f64> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut sum = Self::default();
        values.into_iter().for_each(|value| sum.add(value));
        sum
    }
}

/// How many values there are, where they lie and how they scatter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moments {
    pub(crate) count: f64,
    pub(crate) mean: f64,
    /// The sum of squared deviations from the mean.
    pub(crate) scatter: f64,
}

impl Moments {
    /// Of values with their weights.
    pub(crate) fn of(points: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let count: f64 = points.clone().map(|(_, weight)| weight).sum();
        let mean = points.clone().map(|(value, weight)| value * weight).collect::<ExactSum>().total() / count;
        Self { count, mean, scatter: points.map(|(value, weight)| weight * (value - mean).powi(2)).sum() }
    }

    /// The sample standard deviation; 0 for one value.
    pub(crate) fn deviation(&self) -> f64 {
        (self.scatter / (self.count - 1.0).max(1.0)).sqrt()
    }
}
