//! How soon what one rank does can matter to another.

use netlapse_net::Cut;
use netlapse_units::Span;

#[derive(Debug, Default)]
pub struct Reach {
    /// By sender, then by receiver: the least latency of a link between them.
    direct: Vec<Vec<Span>>,
    /// The same over one link or more. From a rank to itself it is a round trip.
    least: Vec<Vec<Span>>,
}

impl Reach {
    pub fn measure(&mut self, cuts: &[Cut], ranks: usize) {
        let mut direct = vec![vec![Span::MAX; ranks]; ranks];
        for cut in cuts {
            let known = &mut direct[cut.from][cut.to];
            *known = cut.latency.min(*known);
        }
        if direct == self.direct {
            return;
        }
        self.least.clone_from(&direct);
        self.direct = direct;
        for via in 0..ranks {
            let onward = self.least[via].clone();
            for row in &mut self.least {
                let first = row[via];
                for (known, &rest) in row.iter_mut().zip(&onward) {
                    *known = (first + rest).min(*known);
                }
            }
        }
    }

    pub fn between(&self, from: usize, to: usize) -> Span {
        self.least[from][to]
    }

    /// Between any two ranks.
    pub fn least(&self) -> Span {
        let all = self.direct.iter().flatten();
        all.copied().min().unwrap_or(Span::MAX)
    }

    pub fn least_to(&self, to: usize) -> Span {
        let all = self.least.iter().map(|row| row[to]);
        all.min().unwrap_or(Span::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_lead_through_other_ranks_and_back() {
        let cuts = [(0, 1, 5), (1, 0, 7), (1, 2, 1), (2, 1, 1), (0, 2, 50)];
        let cuts = cuts.map(|(from, to, millis)| Cut {
            from,
            to,
            latency: Span::from_millis(millis),
        });
        let mut reach = Reach::default();
        reach.measure(&cuts, 4);
        let found = [(0, 2), (2, 0), (0, 0), (1, 1)].map(|(from, to)| reach.between(from, to));
        assert_eq!(found, [6, 8, 12, 2].map(Span::from_millis));
        assert_eq!(
            (reach.least_to(0), reach.least_to(3)),
            (found[2] - Span::from_millis(5), Span::MAX)
        );
    }
}
