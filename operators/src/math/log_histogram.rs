use foldhash::HashMap;

/// The natural logarithm of 1.02, the ratio of a bucket's ends.
pub(crate) const LOG_WIDTH: f64 = 0.019_802_627_296_179_712;
/// Keeps the numbers of all positive buckets above 0, down to the smallest float.
const BUCKET_OF_ONE: i32 = 40_000;

/// Counts values in buckets that are 2% wide, so that each is known to within 1%.
///
/// Its size grows with the logarithm of the range: 1 ns to 1 hour is under 1,500 buckets.
/// Merging loses nothing, and the order of the values leaves no trace.
///
/// ```
/// use lagline_operators::LogHistogram;
///
/// let mut low: LogHistogram = (1..=500).map(f64::from).collect();
/// let high: LogHistogram = (501..=1001).map(f64::from).collect();
/// low.merge(&high);
/// assert_eq!(low.count(), 1001);
/// assert!(low.quantile(0.5).is_some_and(|median| (median / 501.0 - 1.0).abs() < 0.01));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogHistogram {
    counts: HashMap<i32, u64>,
    range: Option<(f64, f64)>,
}

/// One bucket of a [`LogHistogram`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bucket {
    /// Its number, the same in every histogram: 0 holds zero, and negative numbers hold negative values.
    pub index: i32,
    /// Its lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
    /// A value within 1% of all that it holds.
    pub midpoint: f64,
    /// How many values it holds.
    pub count: u64,
}

impl Bucket {
    /// The number of the bucket that holds a finite value.
    #[inline]
    pub(crate) fn index_of(value: f64) -> i32 {
        let magnitude = || (value.abs().ln() / LOG_WIDTH).floor() as i32 + BUCKET_OF_ONE;
        if value == 0.0 { 0 } else { magnitude() * value.signum() as i32 }
    }

    pub(crate) fn new(index: i32, count: u64) -> Self {
        let edge = |above: i32| (f64::from(index.abs() - BUCKET_OF_ONE + above) * LOG_WIDTH).exp().min(f64::MAX);
        let (low, high) = match index.signum() {
            0 => (0.0, 0.0),
            1 => (edge(0), edge(1)),
            _ => (-edge(1), -edge(0)),
        };
        // The harmonic mean of the ends is equally far from both, in relative terms.
        let midpoint = f64::from(index.signum()) * edge(0) * (2.04 / 2.02);
        Self { index, low, high, midpoint, count }
    }
}

impl LogHistogram {
    /// An empty histogram.
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts a value. NaN and infinities are ignored.
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.add_times(value, 1);
    }

    /// Counts a value `count` times. With each bucket's midpoint, this rebuilds a stored histogram.
    #[inline]
    pub fn add_times(&mut self, value: f64, count: u64) {
        if !value.is_finite() || count == 0 {
            return;
        }
        *self.counts.entry(Bucket::index_of(value)).or_default() += count;
        self.widen(value, value);
    }

    /// Adds all that `other` has counted.
    pub fn merge(&mut self, other: &Self) {
        for (&index, count) in &other.counts {
            *self.counts.entry(index).or_default() += count;
        }
        if let Some((min, max)) = other.range {
            self.widen(min, max);
        }
    }

    /// How many values it has counted.
    pub fn count(&self) -> u64 {
        self.counts.values().sum()
    }

    /// The buckets that hold a value, lowest first.
    pub fn buckets(&self) -> Vec<Bucket> {
        let mut buckets: Vec<Bucket> = self.counts.iter().map(|(&index, &count)| Bucket::new(index, count)).collect();
        buckets.sort_unstable_by_key(|bucket| bucket.index);
        buckets
    }

    /// The value below which `share` (0 to 1) of the values lie, linearly interpolated; `None` if it is empty.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        self.range.map(|_| super::points::quantile(&self.points(), share.clamp(0.0, 1.0)))
    }

    /// Midpoints and counts, lowest first. No point lies outside the true range.
    pub(crate) fn points(&self) -> Vec<(f64, f64)> {
        let (min, max) = self.range.unwrap_or_default();
        self.buckets().iter().map(|bucket| (bucket.midpoint.clamp(min, max), bucket.count as f64)).collect()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.counts.capacity() * size_of::<(i32, u64)>()
    }

    fn widen(&mut self, low: f64, high: f64) {
        self.range = Some(self.range.map_or((low, high), |(min, max)| (min.min(low), max.max(high))));
    }
}

impl FromIterator<f64> for LogHistogram {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut histogram = Self::new();
        values.into_iter().for_each(|value| histogram.add(value));
        histogram
    }
}
