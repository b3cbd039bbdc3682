//! Errors that point at a place in the scenario or in a flag.

use std::fmt;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};

/// Messages quote what the user wrote, which may be of any length.
const MESSAGE_CHARS: usize = 600;

/// A scenario file, or one `--set` flag.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// Where something was written. Lines, columns and widths count characters, from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Place {
    /// An index into [`crate::Scenario::sources`].
    pub source: u32,
    pub line: u32,
    pub column: u32,
    pub width: u32,
}

impl Place {
    /// Where `text` starts in a source that begins with `before`.
    pub(crate) fn after(source: u32, before: &str, text: &str) -> Self {
        let last_line = before.rsplit('\n').next().unwrap_or(before);
        Self {
            source,
            line: narrow(before.matches('\n').count() + 1),
            column: narrow(last_line.chars().count() + 1),
            width: narrow(text.chars().count()),
        }
    }

    fn snippet(
        self,
        sources: &[Source],
        kind: AnnotationKind,
    ) -> Option<Snippet<'_, Annotation<'_>>> {
        let source = sources.get(self.source as usize)?;
        let row = self.line.checked_sub(1)? as usize;
        let line = source.text.lines().nth(row).unwrap_or(" ");
        let offset = |column: u32| {
            let found = line.char_indices().nth(column.saturating_sub(1) as usize);
            found.map_or(line.len(), |(offset, _)| offset)
        };
        let range = offset(self.column)..offset(self.column.saturating_add(self.width));
        let label = (kind == AnnotationKind::Context).then_some("the other one");
        let snippet = Snippet::source(line).path(&source.name).line_start(row + 1);
        Some(snippet.annotation(kind.span(range).label(label)))
    }
}

/// Sources are far smaller than 4 GiB.
pub(crate) fn narrow(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// A bad scenario. `Display` gives the message, then the file, line and column with a snippet.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Report>);

#[derive(Clone, Default, PartialEq, Eq)]
struct Report {
    message: String,
    place: Option<Place>,
    /// What the thing at `place` clashes with.
    other: Option<Place>,
    help: Vec<String>,
    snippet: String,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Report {
            message: shorten(message.into()),
            ..Report::default()
        }))
    }

    pub(crate) fn at(place: Place, message: impl Into<String>) -> Self {
        let mut error = Self::new(message);
        error.0.place = Some(place);
        error
    }

    pub(crate) fn clashing_with(mut self, other: Place) -> Self {
        self.0.other = Some(other).filter(|other| Some(*other) != self.0.place);
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help.push(shorten(help.into()));
        self
    }

    /// Draws the snippet, so that the error no longer needs the sources.
    pub fn quoting(mut self, sources: &[Source]) -> Self {
        let report = &mut *self.0;
        let marks = [
            (report.place, AnnotationKind::Primary),
            (report.other, AnnotationKind::Context),
        ];
        let snippets = marks
            .into_iter()
            .filter_map(|(place, kind)| place?.snippet(sources, kind));
        let help = report.help.iter().map(|help| Level::HELP.message(help));
        let group = Group::with_level(Level::ERROR)
            .elements(snippets)
            .elements(help);
        report.snippet = Renderer::plain().render(&[group]);
        self
    }

    /// The cause, without the snippet.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn place(&self) -> Option<Place> {
        self.0.place
    }
}

/// Drops the middle of a long message, and escapes what a terminal would act on.
fn shorten(message: String) -> String {
    let mut chars: Vec<char> = message.chars().collect();
    if chars.len() > MESSAGE_CHARS {
        let middle = MESSAGE_CHARS / 2..chars.len() - MESSAGE_CHARS / 2;
        chars.splice(middle, "...".chars());
    }
    let visible = |c: char| {
        if c.is_control() {
            c.escape_debug().to_string()
        } else {
            c.to_string()
        }
    };
    chars.into_iter().map(visible).collect()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0
            .snippet
            .lines()
            .try_for_each(|line| write!(f, "\n{line}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
