//! Our inputs to the build: the configuration, our source files and the patches.

use std::collections::BTreeMap;

/// Raise this when the build steps change what they produce, to retire cached kernels.
const STEPS_VERSION: u32 = 1;

const EMBEDDED: &[(&str, bool, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// The contents of a `kernel/` folder.
#[derive(Debug, Clone, Default)]
pub struct Recipe {
    files: BTreeMap<&'static str, File>,
    /// The user's, which come after ours.
    pub(crate) options: Option<Named>,
    added_patches: Vec<Named>,
}

/// What messages call a text, and the text.
pub type Named = (String, String);

#[derive(Debug, Clone, Copy)]
pub(crate) struct File {
    pub executable: bool,
    pub bytes: &'static [u8],
}

impl Recipe {
    /// The `kernel/` folder as it was when netlapse was compiled.
    pub fn embedded() -> Self {
        let files = EMBEDDED
            .iter()
            .map(|&(name, executable, bytes)| (name, File { executable, bytes }))
            .collect();
        Self {
            files,
            ..Self::default()
        }
    }

    /// Adds or replaces a file: `config`, `netlapse/...` or `patches/NAME.patch`.
    #[must_use]
    pub fn with(mut self, name: &'static str, text: &'static str) -> Self {
        let file = File {
            executable: false,
            bytes: text.as_bytes(),
        };
        self.files.insert(name, file);
        self
    }

    /// Adds a user's lines of configuration and patches.
    #[must_use]
    pub fn changed(mut self, options: Named, patches: impl IntoIterator<Item = Named>) -> Self {
        self.options = Some(options);
        self.added_patches.extend(patches);
        self
    }

    pub(crate) fn config(&self) -> &[u8] {
        self.files.get("config").map_or(&[], |file| file.bytes)
    }

    /// Our source files, by their path in the kernel tree.
    pub(crate) fn sources(&self) -> impl Iterator<Item = (String, File)> {
        self.files
            .iter()
            .filter(|(name, _)| name.starts_with("netlapse/"))
            .map(|(name, file)| (format!("arch/um/{name}"), *file))
    }

    /// Our patches in name order, then the user's.
    pub(crate) fn patches(&self) -> impl Iterator<Item = (String, &[u8])> {
        let added = self.added_patches.iter();
        self.files
            .iter()
            .filter(|(name, _)| name.starts_with("patches/") && name.ends_with(".patch"))
            .map(|(name, file)| (format!("kernel/{name}"), file.bytes))
            .chain(added.map(|(name, text)| (name.clone(), text.as_bytes())))
    }

    /// Names the kernel that this recipe makes from the source that `source` identifies.
    pub(crate) fn cache_key(&self, source: &str) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{STEPS_VERSION} {source:?}\n").as_bytes());
        for (name, File { executable, bytes }) in &self.files {
            hasher.update(format!("{name:?} {executable} {}\n", bytes.len()).as_bytes());
            hasher.update(bytes);
        }
        for (_, text) in self.options.iter().chain(&self.added_patches) {
            hasher.update(format!("{}\n{text}", text.len()).as_bytes());
        }
        hasher.finalize().to_hex()[..16].to_owned()
    }
}
