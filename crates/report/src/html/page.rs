//! Puts the styles, the scripts and the figures into one file.

use std::fs;
use std::path::Path;

use serde::{Serialize, Serializer};

use super::{Error, FILE};

macro_rules! modules {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../assets/", $name, ".js")))),*]
    };
}

/// Each script's name, as the others import it, and its text.
type Modules = &'static [(&'static str, &'static str)];

const STYLE: &str = include_str!("../../assets/style.css");
const COMMON: Modules = modules![
    "axes", "chart", "dom", "format", "frame", "series", "table", "tooltip"
];

/// A kind of page. Its first script draws it.
pub struct Page(Modules);

pub const RUN: Page = Page(modules![
    "run",
    "collapse",
    "cores",
    "layout",
    "processes",
    "radios",
    "sharing",
    "topology"
]);
pub const EXPLORATION: Page = Page(modules!["exploration", "story"]);
pub const SWEEP: Page = Page(modules!["sweep", "comparison"]);

/// Nothing is fetched, whatever the figures hold.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:";

impl Page {
    /// The file appears whole or not at all.
    pub fn write(&self, folder: &Path, figures: &impl Serialize) -> Result<(), Error> {
        let (draft, path) = (folder.join(".report"), folder.join(FILE));
        let write = || {
            fs::write(&draft, self.text(&serde_json::to_string(figures)?))?;
            fs::rename(&draft, &path)
        };
        write().map_err(|cause| {
            let _ = fs::remove_file(&draft);
            Error::Write(path.clone(), cause)
        })
    }

    fn text(&self, figures: &str) -> String {
        // Only `<` can end a script element, and JSON has it only within strings.
        let figures = figures.replace('<', "\\u003c");
        let imports: Vec<_> = self.0.iter().chain(COMMON).map(import).collect();
        let (imports, main) = (imports.join(",\n"), self.0[0].0);
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>netlapse report</title>
<link rel="icon" href="data:,">
<style>
{STYLE}</style>
<body>
<noscript>This report needs JavaScript. The JSON and CSV files beside it hold its figures.</noscript>
<script type="application/json" id="figures">{figures}</script>
<script type="importmap">{{"imports": {{
{imports}
}}}}</script>
<script type="module">import "{main}";</script>
</html>
"#
        )
    }
}

/// For a seed, which may be too large for a number in JavaScript.
pub fn as_text<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(number)
}

/// An entry of the import map. With a data URL, a script stays a module without being a file.
fn import((name, script): &(&str, &str)) -> String {
    let escapes = [
        ('%', "%25"),
        ('\n', "%0A"),
        ('"', "%22"),
        ('#', "%23"),
        ('<', "%3C"),
        ('?', "%3F"),
        ('\\', "%5C"),
    ];
    let escape = |text: String, (plain, escaped): &(char, &str)| text.replace(*plain, escaped);
    let script = escapes.iter().fold((*script).to_owned(), escape);
    format!(r#""{name}": "data:text/javascript;charset=utf-8,{script}""#)
}
