//! `runs.csv` and `means.csv`, as in RFC 4180.

use std::io::{self, Write};

use csv::{QuoteStyle, WriterBuilder};

use super::Sweep;

const RUN_COLUMNS: [&str; 7] = [
    "ok",
    "virtual_seconds",
    "wall_seconds",
    "digest",
    "folder",
    "error",
    "command",
];

impl Sweep {
    pub(super) fn write_runs(&self, file: &mut dyn Write) -> io::Result<()> {
        let mut header: Vec<_> = self.keys().chain(["seed".to_owned()]).collect();
        let is_taken = |name: &String| header.contains(name) || RUN_COLUMNS.contains(&&**name);
        let metrics = self.metrics.iter().map(|name| match is_taken(name) {
            true => format!("metrics.{name}"),
            false => name.clone(),
        });
        header.extend(metrics.collect::<Vec<_>>());
        header.extend(RUN_COLUMNS.map(String::from));
        write_row(file, &header)?;
        for run in &self.runs {
            let mut row = run.values.clone();
            row.push(run.seed.to_string());
            row.extend(self.metrics.iter().map(|name| number(run.metric(name))));
            row.extend([
                run.ok.to_string(),
                run.virtual_seconds.to_string(),
                format!("{:.3}", run.wall_seconds),
                run.digest.clone().unwrap_or_default(),
                run.folder.clone(),
                run.error.clone().unwrap_or_default(),
                run.command.clone(),
            ]);
            write_row(file, &row)?;
        }
        Ok(())
    }

    pub(super) fn write_means(&self, file: &mut dyn Write) -> io::Result<()> {
        let columns = ["runs", "failed", "metric", "n", "mean", "low", "high"].map(String::from);
        write_row(file, &self.keys().chain(columns).collect::<Vec<_>>())?;
        for point in &self.points {
            let counts = [point.runs, point.failed].map(|count| count.to_string());
            let estimates = point.metrics.iter().map(|(name, it)| {
                let [mean, low, high] = [it.mean, it.low, it.high].map(number);
                [name.clone(), it.n.to_string(), mean, low, high]
            });
            // Without metrics, the counts still need their row.
            for estimate in estimates.chain(point.metrics.is_empty().then(Default::default)) {
                write_row(file, &[&point.values[..], &counts, &estimate].concat())?;
            }
        }
        Ok(())
    }
}

fn number(value: Option<f64>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

fn write_row(file: &mut dyn Write, cells: &[String]) -> io::Result<()> {
    // Some spreadsheets also split rows at semicolons and tabs, so what follows one could be taken
    // for a formula.
    let style = match cells.iter().any(|text| text.contains([';', '\t'])) {
        true => QuoteStyle::NonNumeric,
        false => QuoteStyle::Necessary,
    };
    let mut writer = WriterBuilder::new().quote_style(style).from_writer(file);
    writer.write_record(cells.iter().map(|text| as_text(text)))?;
    writer.flush()
}

/// An apostrophe goes before what a spreadsheet would take for a formula.
fn as_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
        && !text.parse().is_ok_and(f64::is_finite);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

#[cfg(test)]
mod tests {
    fn row<const N: usize>(cells: [&str; N]) -> String {
        let mut bytes = Vec::new();
        super::write_row(&mut bytes, &cells.map(String::from)).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn text_stays_text_and_numbers_stay_numbers() {
        let cells = ["-1.5", "-1+1", "@x,\"y\"", "a=b"];
        assert_eq!(row(cells), "-1.5,'-1+1,\"'@x,\"\"y\"\"\",a=b\n");
        assert_eq!(row(["-1.5", "\t=A1"]), "-1.5,\"'\t=A1\"\n");
        assert_eq!(row(["2", "a;=A1"]), "2,\"a;=A1\"\n");
    }
}
