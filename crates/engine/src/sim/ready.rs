//! Tells from a process's output that it is ready, or that it has set an event off.

use std::collections::BTreeMap;

use netlapse_scenario::{NodeId, Ready, Scenario};
use regex_automata::Input;
use regex_automata::meta::{BuildError, Regex};
use regex_automata::util::syntax;

use crate::kinds::settings;

/// How much of an unfinished line a pattern looks back over.
const LONGEST_LINE: usize = 4096;

/// For each job whose pattern has yet to match, the unfinished line of either stream.
pub type Watched = BTreeMap<usize, [Vec<u8>; 2]>;

/// Both maps are by host and job.
pub struct Patterns {
    ready: BTreeMap<(NodeId, usize), Regex>,
    /// Each with its trigger and its watch.
    triggers: BTreeMap<(NodeId, usize), Vec<(Sighting, Regex)>>,
}

/// A trigger, and one of its watches.
pub type Sighting = (usize, usize);

impl Patterns {
    /// Compiles each once, however large the group that shares it.
    pub fn new(scenario: &Scenario) -> Result<Self, String> {
        let (mut compiled, mut patterns) = (BTreeMap::new(), BTreeMap::new());
        for (id, _, host) in scenario.hosts() {
            for (process, number) in host.processes.iter().zip(host.setup.len()..) {
                if let Some(Ready::Output(text)) = &process.ready {
                    let pattern = compiled.entry(text).or_insert_with(|| compile(text));
                    patterns.insert((id, number), pattern.clone()?);
                }
            }
        }
        let mut triggers = BTreeMap::<_, Vec<_>>::new();
        for (number, trigger) in scenario.triggers.iter().enumerate() {
            let pattern = compile(&trigger.pattern)?;
            for (watch, it) in trigger.watches.iter().enumerate() {
                let host = it.process.host;
                let job = settings(scenario, host).setup.len() + it.process.process;
                (triggers.entry((host, job)).or_default()).push(((number, watch), pattern.clone()));
            }
        }
        Ok(Self {
            ready: patterns,
            triggers,
        })
    }

    /// The triggers that new output matches.
    pub fn sightings(
        &self,
        host: NodeId,
        lines: &mut BTreeMap<(usize, u16), Vec<u8>>,
        stream: u16,
        bytes: &[u8],
    ) -> Vec<Sighting> {
        let own = self
            .triggers
            .get(&(host, usize::from(stream / 2)))
            .into_iter()
            .flatten();
        let matches = |((trigger, _), pattern): &&(Sighting, Regex)| {
            let line = lines.entry((*trigger, stream)).or_default();
            completes(pattern, line, bytes)
        };
        own.filter(matches).map(|it| it.0).collect()
    }

    /// What a host starts with.
    pub fn watch(&self, host: NodeId) -> Watched {
        let own = self.ready.range((host, 0)..(host + 1, 0));
        own.map(|(&(_, job), _)| (job, Default::default()))
            .collect()
    }

    /// Whether new output makes a job ready.
    pub fn read(&self, host: NodeId, watched: &mut Watched, stream: u16, bytes: &[u8]) -> bool {
        let (job, side) = (usize::from(stream / 2), usize::from(stream % 2));
        let lines = watched.get_mut(&job);
        lines.is_some_and(|lines| completes(&self.ready[&(host, job)], &mut lines[side], bytes))
            && watched.remove(&job).is_some()
    }
}

fn compile(pattern: &str) -> Result<Regex, String> {
    let syntax = syntax::Config::new().multi_line(true).crlf(true);
    let mut builder = Regex::builder();
    builder.configure(Regex::config().utf8_empty(false));
    let built = builder.syntax(syntax.utf8(false)).build(pattern);
    built.map_err(|error: BuildError| format!("`output` is no usable pattern: {error}"))
}

/// Whether new output makes a match that no later output can undo, as it could one that ends in `$`
/// or `\b` in mid line. Otherwise `line` keeps the line that is left unfinished.
fn completes(pattern: &Regex, line: &mut Vec<u8>, bytes: &[u8]) -> bool {
    // The start of a line that has been cut is not the start of a line.
    let start = usize::from(line.len() == LONGEST_LINE);
    line.extend_from_slice(bytes);
    let known = line.len();
    let holds = [b'a', b' ', b'\n'].into_iter().all(|next| {
        line.push(next);
        let is_match = pattern.is_match(Input::new(line).span(start..known));
        line.pop();
        is_match
    });
    let finished = line.iter().rposition(|&byte| byte == b'\n');
    let finished = finished.map_or(0, |end| end + 1);
    line.drain(..finished.max(known.saturating_sub(LONGEST_LINE)));
    holds
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_match(pattern: &str, writes: &[&str]) -> Option<usize> {
        let (pattern, mut line) = (compile(pattern).unwrap(), Vec::new());
        writes
            .iter()
            .position(|text| completes(&pattern, &mut line, text.as_bytes()))
    }

    #[test]
    fn a_pattern_matches_within_a_line_however_it_is_written() {
        assert_eq!(
            first_match("on port \\d", &["starting\nup o", "n po", "rt 8", "0\n"]),
            Some(2)
        );
        assert_eq!(
            first_match("^ready$", &["not ready\n", "a\r\nready\r\nb"]),
            Some(1)
        );
        assert_eq!(first_match("ab", &["a\n", "b"]), None);
    }

    #[test]
    fn half_a_line_counts_only_where_its_rest_cannot_matter() {
        let writes = ["ready", " not\n", "ready", "\n"];
        assert_eq!(first_match("^ready$", &writes), Some(3));
        assert_eq!(first_match("ready", &writes), Some(0));
        assert_eq!(
            first_match(r"port 80\b", &["port 80", "80\nport 80", "."]),
            Some(2)
        );
        assert_eq!(first_match("^$", &["a\n", "b\n", "\n"]), Some(2));
        let long = format!("a{}", "b".repeat(LONGEST_LINE));
        assert_eq!(first_match("^b", &[&long, "b\n", "b"]), Some(2));
    }

    #[test]
    fn an_endless_line_is_not_kept() {
        let mut line = Vec::new();
        assert!(!completes(
            &compile("x").unwrap(),
            &mut line,
            &[b'.'; 3 * LONGEST_LINE]
        ));
        assert_eq!(line.len(), LONGEST_LINE);
    }
}
