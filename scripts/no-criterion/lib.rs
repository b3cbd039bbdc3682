//! Empty, which spares every build some forty crates.
