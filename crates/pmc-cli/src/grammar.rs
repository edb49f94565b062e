//! A tool's options, grouped by task. The parser, `--help` and the manual page all come from this.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgGroup, Command, ValueHint, value_parser};
use serde_json::{Value, json};

/// A tool's command line.
pub struct Grammar {
    /// The tool's name.
    pub name: &'static str,
    /// What it does and its usage, with which both `-h` and `--help` begin.
    pub synopsis: &'static str,
    /// The rest of `-h`.
    pub overview: &'static str,
    /// Every option.
    pub tasks: Vec<Task>,
    /// The groups that the options' conflicts name.
    pub groups: Vec<ArgGroup>,
}

/// A task's title, its options, and its examples: what each does, and its command.
pub struct Task(pub &'static str, pub Vec<Arg>, pub &'static [(&'static str, &'static str)]);

/// An option without a value. A name of one letter makes a short option.
pub fn flag(name: &'static str, help: &'static str) -> Arg {
    let option = Arg::new(name).help(help).action(ArgAction::SetTrue);
    if name.len() == 1 { option.short(name.chars().next()) } else { option.long(name) }
}

/// An option whose last value counts. As with getopt(3), a short one's may be a negative number.
pub fn valued(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    let option = flag(name, help).action(ArgAction::Set).value_name(value);
    option.allow_negative_numbers(name.len() == 1)
}

/// An option whose every value counts.
pub fn repeated(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    valued(name, value, help).action(ArgAction::Append)
}

/// An option whose value is a path.
pub fn path(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    valued(name, value, help).value_parser(value_parser!(PathBuf))
}

/// How `option` is typed, and the name of its value or else nothing.
fn label(option: &Arg) -> (String, &str) {
    let name = option.get_id().as_str();
    let dashes = if option.is_positional() { "" } else { &"--"[..name.len().min(2)] };
    let value = option.get_value_names().and_then(<[_]>::first);
    (format!("{dashes}{name}"), value.map_or("", |value| value.as_str()))
}

impl Grammar {
    pub(crate) fn command(self) -> Command {
        let command = Command::new(self.name).version(env!("CARGO_PKG_VERSION"));
        let command = command.args(self.tasks.into_iter().flat_map(|task| task.1));
        command.groups(self.groups).arg_required_else_help(true).args_override_self(true)
    }

    /// What an empty command line comes to, for a tool that needs no argument.
    #[must_use]
    pub fn defaults(self) -> clap::ArgMatches {
        self.command().arg_required_else_help(false).get_matches_from([""])
    }

    /// The command with its help, which takes time to write and is seldom needed.
    pub(crate) fn command_with_help(self) -> Command {
        let mut long = self.synopsis.to_owned();
        for Task(title, options, examples) in &self.tasks {
            long += &format!("\n\n{title}:");
            for option in options.iter().filter(|option| !option.is_hide_set()) {
                let ((name, value), help) = (label(option), option.get_help().unwrap_or_default());
                let label = match option.is_require_equals_set() {
                    true => format!("{name}[={value}]"),
                    false => format!("{name} {value}"),
                };
                long += &format!("\n  {label:<18} {help}");
            }
            long.extend(examples.iter().map(|(what, line)| format!("\n\n  {what}:\n    {line}")));
        }
        long += "\n\n-h gives an overview, --help this list, and -V or --version the version.";
        let short = format!("{}\n\n{}", self.synopsis, self.overview);
        self.command().help_template("{before-help}").before_help(short).before_long_help(long)
    }

    /// The tasks as JSON, from which `cargo xtask install` makes the manual page and the shell
    /// completions. That keeps the generators out of the tools.
    pub(crate) fn json(&self) -> Value {
        let option = |option: &Arg| {
            let ((name, value), help) = (label(option), option.get_help().map(ToString::to_string));
            let is_path = option.get_value_hint() == ValueHint::AnyPath;
            let is_optional = option.is_require_equals_set();
            json!({ "name": name, "value": value, "help": help, "is_path": is_path, "is_optional": is_optional })
        };
        let task = |Task(title, options, examples): &Task| {
            let options: Value =
                options.iter().filter(|it| !it.is_hide_set()).map(option).collect();
            json!({ "title": title, "options": options, "examples": examples })
        };
        self.tasks.iter().map(task).collect()
    }
}
