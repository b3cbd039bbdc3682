//! A mean with its 95% confidence interval, by Student's t.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub n: usize,
    pub mean: Option<f64>,
    /// The interval takes two numbers or more.
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl Estimate {
    pub fn of(numbers: &[f64]) -> Self {
        let (n, count) = (numbers.len(), numbers.len() as f64);
        // Counted from the first, equal numbers have exactly their own value as their mean.
        let mean = |first: &f64| first + numbers.iter().map(|it| it - first).sum::<f64>() / count;
        let mean = numbers.first().map(mean).filter(|it| it.is_finite());
        let interval = mean.filter(|_| n > 1).map(|mean| {
            let squares: f64 = numbers.iter().map(|it| (it - mean).powi(2)).sum();
            let half = critical_value(n - 1) * (squares / (count - 1.0) / count).sqrt();
            (mean - half, mean + half)
        });
        let (low, high) = interval.filter(|(low, _)| low.is_finite()).unzip();
        Self { n, mean, low, high }
    }
}

/// The t beyond which lies 5% of the distribution, both tails together.
fn critical_value(freedom: usize) -> f64 {
    let distribution = StudentsT::new(0.0, 1.0, freedom as f64);
    distribution
        .expect("there is a degree of freedom")
        .inverse_cdf(0.975)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_match_the_tables() {
        let table = [
            (1, 12.7062),
            (2, 4.3027),
            (3, 3.1824),
            (10, 2.2281),
            (29, 2.0452),
        ];
        for (freedom, expected) in table.into_iter().chain([(100_000, 1.96)]) {
            assert!(
                (critical_value(freedom) - expected).abs() < 1e-4,
                "{freedom}"
            );
        }
    }

    #[test]
    fn few_or_equal_numbers_claim_no_more_than_they_show() {
        let fields = |numbers: &[f64]| {
            let estimate = Estimate::of(numbers);
            [estimate.mean, estimate.low, estimate.high]
        };
        assert_eq!(fields(&[]), [None; 3]);
        assert_eq!(fields(&[3.0]), [Some(3.0), None, None]);
        assert_eq!(fields(&[0.1; 7]), [Some(0.1); 3]);
    }
}
