//! The names of Linux's signals on x86-64.

/// From signal 1.
const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT \
    CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
const LAST: u8 = 64;

/// `SIGTERM`, or `SIG40` for a signal without a name. `expect` takes either form.
pub fn signal_name(number: u8) -> String {
    match NAMES.split(' ').zip(1..).find(|(_, it)| *it == number) {
        Some((name, _)) => format!("SIG{name}"),
        None => format!("SIG{number}"),
    }
}

/// Takes any letter case, with or without `SIG`.
pub fn number(name: &str) -> Option<u8> {
    let name = name.to_ascii_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    let named = NAMES.split(' ').zip(1..).find(|(it, _)| *it == name);
    let number = named.map(|(_, number)| number).or(name.parse().ok());
    number.filter(|number| (1..=LAST).contains(number))
}

/// Docker also counts from the first and the last real-time signal, as for systemd's `SIGRTMIN+3`.
pub fn of_container(name: &str) -> Option<u8> {
    const FIRST_REAL_TIME: u8 = 34;
    let upper = name.to_ascii_uppercase();
    let (base, offset) = match upper.trim_start_matches("SIG").split_at_checked(5) {
        Some(("RTMIN", offset)) => (FIRST_REAL_TIME, offset),
        Some(("RTMAX", offset)) => (LAST, offset),
        _ => return number(name),
    };
    let offset = if offset.is_empty() {
        0
    } else {
        offset.parse().ok()?
    };
    (base.checked_add_signed(offset)).filter(|it| (FIRST_REAL_TIME..=LAST).contains(it))
}
