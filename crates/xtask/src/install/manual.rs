//! A tool's manual page and shell completions, from the grammar that the tool itself prints.

use std::path::Path;
use std::{fs, process};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;
use serde_json::Value;

use crate::toolchain::run;

/// The line of a page in `docs/man` that stands for the list of options.
const OPTIONS: &str = ".SH OPTIONS\n";

/// Each file's place under the prefix, and its text.
pub fn files(tool: &str, program: &Path, pages: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let grammar = run(process::Command::new(program).arg("--print-grammar"), "it was just built")?;
    let arguments = serde_json::from_str::<Vec<Value>>(&grammar)?;
    let mut command = Command::new(tool.to_owned())
        .version(env!("CARGO_PKG_VERSION"))
        .args(arguments.iter().map(argument));

    let prose = fs::read_to_string(pages.join(format!("{tool}.8")))?;
    let (before, after) =
        prose.split_once(OPTIONS).context("a page has no place for its options")?;
    let mut page = before.as_bytes().to_vec();
    clap_mangen::Man::new(command.clone()).render_options_section(&mut page)?;
    page.extend(after.bytes());

    let mut files = vec![(format!("share/man/man8/{tool}.8"), page)];
    for (shell, name) in [
        (Shell::Bash, format!("share/bash-completion/completions/{tool}")),
        (Shell::Zsh, format!("share/zsh/site-functions/_{tool}")),
        (Shell::Fish, format!("share/fish/vendor_completions.d/{tool}.fish")),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, tool, &mut script);
        files.push((name, script));
    }
    Ok(files)
}

fn argument(grammar: &Value) -> Arg {
    let text = |key: &str| grammar[key].as_str().map(String::from);
    let list = |key: &str| -> Vec<String> {
        let items = grammar[key].as_array().into_iter().flatten();
        items.filter_map(|item| Some(item.as_str()?.into())).collect()
    };
    let mut argument = Arg::new(text("id").unwrap_or_default())
        .short(text("short").and_then(|letter| letter.chars().next()))
        .help(text("help").unwrap_or_default());
    if let Some(long) = text("long") {
        argument = argument.long(long);
    }
    if grammar["takes_value"] == false {
        return argument.action(ArgAction::Count);
    }
    argument = argument.action(ArgAction::Append).default_values(list("defaults"));
    if argument.is_positional() {
        argument.num_args(1..).trailing_var_arg(true).value_hint(ValueHint::CommandWithArguments)
    } else if !list("choices").is_empty() {
        argument
            .value_names(list("values"))
            .value_parser(PossibleValuesParser::new(list("choices")))
    } else {
        let hint = if grammar["is_path"] == true { ValueHint::AnyPath } else { ValueHint::Other };
        argument.value_names(list("values")).value_hint(hint)
    }
}
