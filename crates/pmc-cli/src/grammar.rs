//! A tool's options as JSON, from which `cargo xtask install` makes its manual page and its shell
//! completions. That keeps the generators out of the tools.

use clap::{Arg, Command, ValueHint};
use serde_json::{Value, json};

pub(crate) fn of(mut command: Command) -> Value {
    command.build();
    let is_listed = |argument: &&Arg| {
        !argument.is_hide_set() && !["help", "version"].contains(&argument.get_id().as_str())
    };
    let describe = |argument: &Arg| {
        let names = argument.get_value_names().into_iter().flatten().map(|name| name.as_str());
        let defaults = argument.get_default_values().iter().map(|value| value.to_string_lossy());
        let choices = argument.get_possible_values();
        json!({
            "id": argument.get_id().as_str(),
            "short": argument.get_short(),
            "long": argument.get_long(),
            "help": argument.get_long_help().or(argument.get_help()).map(ToString::to_string),
            "takes_value": argument.get_num_args().is_some_and(|range| range.takes_values()),
            "values": Value::from_iter(names),
            "defaults": Value::from_iter(defaults),
            "choices": Value::from_iter(choices.iter().map(|choice| choice.get_name())),
            "is_path": argument.get_value_hint() == ValueHint::AnyPath,
        })
    };
    command.get_arguments().filter(is_listed).map(describe).collect()
}
