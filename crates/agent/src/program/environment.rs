//! What a process is started with: variables, a working directory and a user.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use netlapse_agent::{Command, DEFAULT_ENV};
use rustix::process::Pid;

use crate::failure::{Context, Failure, Result};
use crate::shell::{Form, classify};
use crate::spawn::{Handles, Launch, Step};
use crate::users::User;

pub const SHELL: &str = "/bin/sh";

#[derive(Debug, Clone)]
pub struct Environment {
    /// Those the scenario gave; later ones win.
    variables: Vec<(String, String)>,
    cwd: String,
    user: Option<User>,
}

impl Environment {
    /// A host's own.
    pub fn new(folder: &Path, variables: Vec<(String, String)>) -> Self {
        Self {
            variables,
            cwd: folder.to_string_lossy().into_owned(),
            user: None,
        }
    }

    /// Beneath those that it has.
    pub fn add(&mut self, variables: Vec<(String, String)>) {
        self.variables.splice(..0, variables);
    }

    /// This one with a process's settings on top.
    pub fn with(
        &self,
        variables: Vec<(String, String)>,
        cwd: Option<String>,
        user: Option<&str>,
    ) -> Result<Self> {
        let user = user.map(User::look_up).transpose();
        Ok(Self {
            variables: self.variables.iter().cloned().chain(variables).collect(),
            cwd: cwd.unwrap_or_else(|| self.cwd.clone()),
            user: user.or_refused("change user")?,
        })
    }

    /// Starts a command as the leader of a new session.
    pub fn run(&self, command: &Command, handles: Handles) -> Result<Pid> {
        let script = match command {
            Command::Argv(argv) => {
                let argv: Vec<_> = argv.iter().map(String::as_str).collect();
                let program = argv.first().copied().unwrap_or_default();
                return self.run_program(program, &argv, handles);
            }
            Command::Shell(script) => script,
        };
        let shell = |script: &str| self.run_program(SHELL, &[SHELL, "-c", script], handles);
        match classify(script) {
            // The shell knows what to do with a missing program, or a script without `#!`.
            Form::Words(words) => self
                .run_program(words[0], &words, handles)
                .or_else(|_| shell(script)),
            Form::Simple(script) => shell(&format!("exec {script}")),
            Form::Compound => shell(script),
        }
    }

    pub fn run_program(&self, program: &str, argv: &[&str], handles: Handles) -> Result<Pid> {
        let variables = self.variables();
        let path = variables.get("PATH").copied().unwrap_or_default();
        let assignments = variables.iter();
        let launch = Launch {
            candidates: &candidates(program, path),
            argv,
            env: &Vec::from_iter(assignments.map(|(name, value)| format!("{name}={value}"))),
            cwd: &self.cwd,
            user: self.user.as_ref(),
            handles,
        };
        launch.spawn().map_err(|(step, error)| {
            let searched = step == Step::Exec && !program.contains('/');
            if searched && error.kind() == io::ErrorKind::NotFound {
                return Failure::refused(format_args!("cannot find {program} in PATH ({path})"));
            }
            step.failure(error, program, &self.cwd)
        })
    }

    fn variables(&self) -> BTreeMap<&str, &str> {
        let mut all = BTreeMap::new();
        all.extend(DEFAULT_ENV.iter().copied());
        all.insert("PWD", self.cwd.as_str());
        if let Some(User { name, home, .. }) = &self.user {
            all.extend([("USER", &**name), ("LOGNAME", name), ("HOME", home)]);
        }
        all.extend(self.variables.iter().map(|(k, v)| (&**k, &**v)));
        all
    }
}

/// The paths at which to try a program, in order.
fn candidates(program: &str, path: &str) -> Vec<String> {
    if program.contains('/') {
        return vec![program.to_owned()];
    }
    let folders = path.split(':').map(|f| if f.is_empty() { "." } else { f });
    folders.map(|f| format!("{f}/{program}")).collect()
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::Read;
    use std::os::fd::AsFd;

    use netlapse_agent::Status;
    use rustix::process::{WaitOptions, waitpid};

    use super::*;
    use crate::root::set_mode;
    use crate::spawn::status_of;

    fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
        pairs.iter().map(|&(k, v)| (k.into(), v.into())).collect()
    }

    fn plain() -> Environment {
        Environment::new(Path::new("/"), Vec::new())
    }

    fn shell(script: &str) -> Command {
        Command::Shell(script.to_owned())
    }

    /// The status, and stdout and stderr together, with `PID` for the process's own number.
    fn outcome(environment: &Environment, command: &Command) -> Result<(Status, String)> {
        let (mut reader, writer) = io::pipe().unwrap();
        let null = File::open("/dev/null").unwrap();
        let stdio = [null.as_fd(), writer.as_fd(), writer.as_fd()];
        let pid = environment.run(command, stdio.into())?;
        drop(writer);
        let mut output = String::new();
        reader.read_to_string(&mut output).unwrap();
        let (_, status) = waitpid(Some(pid), WaitOptions::empty()).unwrap().unwrap();
        let output = output.replace(&pid.as_raw_nonzero().to_string(), "PID");
        Ok((status_of(status), output))
    }

    #[test]
    fn a_process_overrides_its_host_which_overrides_the_defaults() {
        let host = Environment::new(Path::new("/"), pairs(&[("LANG", "C"), ("A", "host")]));
        let process = host.with(pairs(&[("A", "own")]), Some("/usr".into()), None);
        let command = shell("echo $HOME $LANG $A; pwd -P; exit 3");
        let expected = (Status::Exit(3), "/root C own\n/usr\n".to_owned());
        assert_eq!(outcome(&process.unwrap(), &command), Ok(expected));
    }

    #[test]
    fn a_simple_command_leads_its_own_session() {
        for delimiter in [r"\ ", "' '"] {
            let command = shell(&format!("cut -d{delimiter} -f1,5,6 /proc/self/stat"));
            assert_eq!(outcome(&plain(), &command).unwrap().1, "PID PID PID\n");
        }
        let (_, stat) = outcome(&plain(), &shell("cat /proc/self/stat")).unwrap();
        assert!(stat.starts_with("PID (cat) "));
    }

    #[test]
    fn a_signal_is_told_from_an_exit_code() {
        let (status, _) = outcome(&plain(), &shell("sh -c 'kill -KILL $$'")).unwrap();
        assert_eq!(status, Status::Signal(9));
    }

    #[test]
    fn the_shell_deals_with_what_cannot_be_executed() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes"), "").unwrap();
        set_mode(folder.path().join("notes"), 0o644).unwrap();
        let environment = Environment::new(folder.path(), Vec::new());
        let status = |script| outcome(&environment, &shell(script)).unwrap().0;
        assert_eq!(status("no-such-program x"), Status::Exit(127));
        assert_eq!(status("./notes"), Status::Exit(126));
    }

    #[test]
    fn what_keeps_a_process_from_starting_is_named() {
        let cause = |environment, program: &str| {
            let command = Command::Argv(vec![program.to_owned()]);
            outcome(&environment, &command).unwrap_err().cause
        };
        assert!(cause(plain(), "no-such").starts_with("cannot find no-such in PATH (/usr/"));
        assert_eq!(
            cause(plain(), "/dev/null"),
            "cannot run /dev/null: Permission denied"
        );
        assert!(cause(plain(), "a\0b").contains("NUL"));
        assert_eq!(
            cause(Environment::new(Path::new("/no/such"), Vec::new()), "true"),
            "cannot enter the working directory /no/such: No such file or directory"
        );
    }
}
