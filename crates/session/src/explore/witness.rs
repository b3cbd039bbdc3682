//! Hears all that guests say and do in one timeline, from time zero on.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use netlapse_engine::{Journal, News, Output, Process, Session, Step};
use netlapse_properties::{Assertions, Entry, Malformed, Message};
use netlapse_report::exploration::Line;
use netlapse_scenario::NodeId;
use netlapse_search::{Fault, Signs, Trail, mask};
use netlapse_units::{Span, Time};

use super::setting::Setting;

const KEPT_LINES: usize = 300;
const KEPT_BYTES: usize = 400;

/// How a runtime starts its last words. A stack follows within a moment.
const LAST_WORDS: [&str; 4] = ["panic: ", "fatal error: ", "Exception in ", " panicked at "];
const MOMENT: Span = Span::from_millis(100);

#[derive(Debug, Clone, Default)]
pub struct Witness {
    pub signs: Signs,
    pub trail: Trail,
    /// Those that `signs` has yet to hear.
    patterns: Vec<((Time, NodeId), u64)>,
    pub assertions: Assertions,
    pub history: Vec<Entry>,
    pub is_set_up: bool,
    pub test_commands: Vec<(NodeId, String)>,
    /// A test command has asked for no faults before this.
    pub truce: Time,
    /// By host and journal.
    line_counts: BTreeMap<(NodeId, Journal), usize>,
    tails: BTreeMap<Process, Tail>,
}

/// The end of what a process has printed.
#[derive(Debug, Clone)]
struct Tail {
    name: Arc<str>,
    unfinished: [Vec<u8>; 2],
    lines: VecDeque<(Time, Arc<str>)>,
    /// The first of its latest last words, which a long stack may have pushed out of `lines`.
    telling: Option<(Time, Arc<str>)>,
}

/// What the news are heard against.
pub struct Hearing<'a, 'r, 's> {
    pub setting: &'a Setting,
    pub session: &'a Session<'r, 's>,
    pub faults: &'a [Fault],
}

impl Witness {
    /// Takes each piece of news as it comes, ahead of `hear`. Returns the pattern that it ends.
    pub fn follow(&mut self, news: &News, setting: &Setting) -> Option<u64> {
        let &News::Step(host, time, step) = news else {
            return None;
        };
        let (at, role) = ((time, host), &setting.roles[host]);
        let sign = match step {
            Step::File(call) => self.trail.step(at, (role, call)),
            Step::Send { to, bytes } => {
                let to = setting.hosts_by_address.get(&to);
                let to = to.map(|&it| &setting.roles[it]);
                self.trail.step(at, (role, to, bytes.ilog2() / 2))
            }
        };
        self.patterns.extend(sign.map(|it| (at, it)));
        sign
    }

    pub fn hear(&mut self, news: &mut Vec<News>, with: &Hearing) -> Result<(), Malformed> {
        self.patterns.sort_by_key(|it| it.0);
        (self.patterns.drain(..)).for_each(|(at, sign)| self.signs.pattern(at, sign));
        news.retain(|it| !matches!(it, News::Step(..)));
        news.sort_by_key(News::time_and_host);
        for news in news.drain(..) {
            let at @ (_, host) = news.time_and_host();
            let role = &with.setting.roles[host];
            match news {
                News::Output(output) => self.hear_output(&output, with),
                News::Entry(_, _, Journal::Coverage, edges) => {
                    let edges = edges.as_chunks().0.iter();
                    edges.for_each(|it| self.signs.edge(at, u64::from_le_bytes(*it)));
                }
                News::Entry(_, _, journal, text) => self.hear_entry(at, journal, &text, with)?,
                News::Fact(_, job, _, fact) if !with.session.is_command(job) => {
                    let what = (role, job, std::mem::discriminant(&fact));
                    self.signs.remark(at, what, with.faults);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn hear_output(&mut self, output: &Output, with: &Hearing) {
        let tail = self.tails.entry(output.process).or_insert_with(|| Tail {
            name: with.session.name(output.process).into(),
            unfinished: Default::default(),
            lines: VecDeque::new(),
            telling: None,
        });
        let unfinished = &mut tail.unfinished[usize::from(output.is_error)];
        for part in output.bytes.split_inclusive(|&byte| byte == b'\n') {
            unfinished.extend(part.iter().take(KEPT_BYTES - unfinished.len()));
            if part.ends_with(b"\n") {
                let line = Arc::<str>::from(String::from_utf8_lossy(unfinished).trim_end());
                unfinished.clear();
                (self.signs).remark((output.time, output.process.host), mask(&line), with.faults);
                tail.telling.take_if(|it| it.0 + MOMENT < output.time);
                if LAST_WORDS.iter().any(|it| line.contains(it)) {
                    tail.telling.get_or_insert((output.time, Arc::clone(&line)));
                }
                tail.lines
                    .drain(..(tail.lines.len() + 1).saturating_sub(KEPT_LINES));
                tail.lines.push_back((output.time, line));
            }
        }
    }

    fn hear_entry(
        &mut self,
        at @ (time, host): (Time, NodeId),
        journal: Journal,
        text: &[u8],
        with: &Hearing,
    ) -> Result<(), Malformed> {
        let number = self.line_counts.entry((host, journal)).or_default();
        *number += 1;
        let entry = Entry {
            time,
            host: with.setting.names[host].clone(),
            number: *number,
            text: text.trim_ascii().into(),
        };
        if journal == Journal::History {
            self.signs.remark(at, entry.outline()?, with.faults);
            self.history.push(entry);
            return Ok(());
        }
        match Message::parse(&entry)? {
            Some(Message::Assertion(it)) => {
                if let Some(holds) = it.holds {
                    self.signs.remark(at, (&it.id, holds), with.faults);
                }
                self.assertions.hear(&entry, it);
            }
            Some(Message::Guidance { id, gap }) => {
                // Its sign and its exponent.
                let size = gap.map(|it| it.to_bits() >> 52);
                self.signs.remark(at, (id, size), with.faults);
            }
            Some(Message::Event(name)) => self.signs.remark(at, mask(&name), with.faults),
            Some(Message::SetUp) => self.is_set_up = true,
            Some(Message::TestCommand(path)) => {
                let command = (host, path);
                if !self.test_commands.contains(&command) {
                    self.test_commands.push(command);
                }
            }
            Some(Message::StopFaults(span)) => self.truce = self.truce.max(time + span),
            None => {}
        }
        Ok(())
    }

    /// The line that best says why a process ended.
    pub fn last_words(&self, host: NodeId, name: &str) -> Option<&str> {
        let mut tails = self.tails.iter();
        let (_, tail) =
            tails.find(|(process, tail)| process.host == host && *tail.name == *name)?;
        let last = tail.lines.iter().rfind(|it| !it.1.is_empty());
        Some(&tail.telling.as_ref().or(last)?.1)
    }

    pub fn lines(&self, setting: &Setting) -> Vec<Line> {
        let mut all = Vec::new();
        for (process, tail) in &self.tails {
            all.extend(tail.lines.iter().map(|(time, text)| Line {
                time: *time,
                host: setting.names[process.host].to_string(),
                process: tail.name.to_string(),
                text: text.to_string(),
            }));
        }
        all.sort_by_key(|it| it.time);
        all
    }
}
