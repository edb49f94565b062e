//! A tool's manual page and shell completions, from the grammar that the tool itself prints.

use std::path::Path;
use std::{fs, process};

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;
use roff::{Roff, bold, italic, roman};
use serde_json::Value;

use crate::toolchain::run;

/// The line of a page in `docs/man` after which the options go.
const OPTIONS: &str = ".SH OPTIONS\n";

/// Each file's place under the prefix, and its text.
pub fn files(tool: &str, program: &Path, pages: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let grammar = run(process::Command::new(program).arg("--print-grammar"), "it was just built")?;
    let tasks = serde_json::from_str::<Vec<Value>>(&grammar)?;
    let options = tasks.iter().flat_map(|task| list(&task["options"]));
    let mut command = Command::new(tool.to_owned())
        .version(env!("CARGO_PKG_VERSION"))
        .args(options.map(argument));

    let prose = fs::read_to_string(pages.join(format!("{tool}.8")))?;
    let (before, after) =
        prose.split_once(OPTIONS).context("a page has no place for its options")?;
    let page = format!("{before}{OPTIONS}{}{after}", sections(&tasks));

    let mut files = vec![(format!("share/man/man8/{tool}.8"), page.into_bytes())];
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

/// The functions whose prototypes a page has.
pub fn functions(page: &str) -> impl Iterator<Item = &str> {
    page.lines()
        .skip_while(|line| *line != ".Sh SYNOPSIS")
        .skip(1)
        .take_while(|line| !line.starts_with(".Sh "))
        .filter_map(|line| line.strip_prefix(".Fn ")?.split(' ').next())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// A subsection for each task, with its options and then its examples.
fn sections(tasks: &[Value]) -> String {
    let mut page = Roff::new();
    for task in tasks {
        page.control("SS", [&*text(&task["title"])]);
        for option in list(&task["options"]) {
            let (name, value) = (text(&option["name"]), text(&option["value"]));
            let (before, after) =
                if option["is_optional"] == true { ("[=", "]") } else { (" ", "") };
            let value = [roman(before), italic(&value), roman(after)]
                .into_iter()
                .filter(|_| !value.is_empty());
            page.control("TP", []).text(Vec::from_iter([bold(name)].into_iter().chain(value)));
            page.text([roman(text(&option["help"]) + ".")]);
        }
        for example in list(&task["examples"]) {
            page.control("PP", []).text([roman(text(&example[0]) + ":")]);
            page.control("IP", []).text([bold(text(&example[1]))]);
        }
    }
    page.render()
}

/// An option, as far as the completions need to know it.
fn argument(option: &Value) -> Arg {
    let (name, value) = (text(&option["name"]), text(&option["value"]));
    let argument = Arg::new(name.clone()).help(text(&option["help"])).action(ArgAction::Append);
    let argument = match (name.strip_prefix("--"), name.strip_prefix('-')) {
        (Some(long), _) => argument.long(long.to_owned()),
        (_, Some(short)) => argument.short(short.chars().next()),
        _ => {
            let argument = argument.num_args(1..).trailing_var_arg(true);
            return argument.value_hint(ValueHint::CommandWithArguments);
        }
    };
    let hint = if option["is_path"] == true { ValueHint::AnyPath } else { ValueHint::Other };
    match value.is_empty() || option["is_optional"] == true {
        true => argument.action(ArgAction::Count),
        false => argument.value_name(value).value_hint(hint),
    }
}

#[test]
fn a_page_has_each_tasks_options_and_then_its_examples() {
    let options = serde_json::json!([{ "name": "--repeat", "value": "N", "help": "Run N times" }]);
    let task = serde_json::json!({ "title": "Go on", "options": options, "examples": [["Twice", "x -y"]] });
    let expected = ".SS \"Go on\"\n.TP\n\\fB\\-\\-repeat\\fR \\fIN\\fR\nRun N times.\n.PP\nTwice:\n.IP\n\\fBx \\-y\\fR\n";
    assert!(sections(&[task.clone(), task]).ends_with(&expected.repeat(2)));
}
