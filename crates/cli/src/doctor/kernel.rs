//! Whether the guest kernel is there, or can be built.

use std::path::Path;

use netlapse_kernel::{Builder, Tool, missing_tools};
use netlapse_report::text::bytes;
use rustix::fs::{Access, access, statvfs};

use super::finding::Finding;
use super::finding::Verdict::{Note, Problem};

/// The download, the source tree and the objects, with some to spare.
const BUILD_SPACE: u64 = 2_000_000_000;

pub(super) fn examine(builder: &Builder) -> Vec<Finding> {
    let unnamed = Finding::ok("guest kernel");
    // What a build needs is only a problem while one is due.
    let (kernel, shortfall) = match builder.find() {
        Ok(Some(kernel)) => {
            let subject = format!("guest kernel {}: {}", kernel.release, kernel.path.display());
            (Finding::ok(subject), Note)
        }
        Ok(None) => {
            let advice = "not built yet; the first run builds it, as does `netlapse kernel`";
            (unnamed.but(Note, advice), Problem)
        }
        Err(error) => (unnamed.but(Problem, error.to_string()), Note),
    };

    let missing = missing_tools();
    let advice = format!("missing {}", Tool::mend(&missing));
    let tools =
        Finding::ok("tools to build the kernel").needs(missing.is_empty(), shortfall, advice);
    let mut findings = vec![kernel, tools];

    if let Ok(cache) = builder.cache() {
        let nearest = cache
            .ancestors()
            .find(|it| it.exists())
            .unwrap_or(Path::new("/"));
        let free = statvfs(nearest).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        findings.push(
            Finding::ok(format!("kernel cache: {}", cache.display())).needs(
                nearest.is_dir() && access(nearest, Access::WRITE_OK).is_ok(),
                shortfall,
                "it is not writable: set NETLAPSE_CACHE to another folder",
            ),
        );
        findings.push(
            Finding::ok(format!("free space for the cache: {}", bytes(free))).needs(
                free >= BUILD_SPACE,
                shortfall,
                format!(
                    "a build needs {}: free some, or set NETLAPSE_CACHE",
                    bytes(BUILD_SPACE)
                ),
            ),
        );
    }
    findings
}
