//! The container images that a file names: saved in a folder, or else to be pulled.

use std::path::{Path, PathBuf};

use netlapse_image::{Reference, SCHEME};
use netlapse_scenario::Error;
use netlapse_scenario::foreign::Value;

use crate::input::{Input, quoted};
use crate::{Options, Result};

pub struct Images {
    pub folder: PathBuf,
}

impl Images {
    pub fn new(input: &Input, options: &Options) -> Result<Self> {
        let missing =
            |folder: &Path, cause| Error::new(format!("cannot find {}: {cause}", folder.display()));
        let folder = match &options.images {
            Some(folder) => folder.canonicalize().map_err(|it| missing(folder, it))?,
            None => input.resolve("images"),
        };
        Ok(Self { folder })
    }

    /// Where an archive of the image belongs.
    pub fn archive(&self, name: &str) -> PathBuf {
        self.folder.join(stem(name) + ".tar")
    }

    /// An archive or a folder, with or without `:latest` in its name.
    pub fn saved(&self, name: &str) -> Option<PathBuf> {
        let other = name.strip_suffix(":latest");
        let other = other.map_or_else(|| format!("{name}:latest"), str::to_owned);
        let forms = [name, &other].map(|it| [self.archive(it), self.folder.join(stem(it))]);
        forms.into_iter().flatten().find(|it| it.exists())
    }

    /// The command that saves an image from Docker.
    pub fn how_to_save(&self, name: &str) -> String {
        let [folder, archive] =
            [&self.folder, &self.archive(name)].map(|it| quoted(&it.display().to_string()));
        format!(
            "mkdir -p {folder} && docker save -o {archive} {}",
            quoted(name)
        )
    }
}

fn stem(name: &str) -> String {
    name.replace(['/', ':', '@'], "_")
}

/// What `image` says for a registry's image.
pub fn to_pull(name: &Value) -> Result<String> {
    let text = name.text("an image's name")?;
    let parsed = Reference::parse(text);
    parsed.map_err(|why| name.error(format!("this is no image's name: {why}")))?;
    Ok(format!("{SCHEME}{text}"))
}
