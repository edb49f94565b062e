//! The commands of `--compare`, each of which is one argument.

use std::ffi::OsString;

use pmc_cli::Result;
use regex_lite::Regex;

use super::line::bad;

/// Whether `line` has more than words and quotes.
fn needs_shell(line: &str) -> bool {
    let pattern = |text| Regex::new(text).expect("the pattern is valid");
    let unquoted = pattern(r#"\\.|'[^']*'|"(\\.|[^"$`\\])*""#).replace_all(line.trim(), "x");
    pattern(r"[|&;<>()$`*?\[\n]|(^|\s)~|^\w+=").is_match(&unquoted)
}

/// Each line's words. If one needs a shell, all get one, so that its cost is in every figure.
pub fn split(lines: &[String]) -> Result<Vec<Vec<OsString>>> {
    let through_shell = lines.iter().any(|line| needs_shell(line));
    let words = |line: &String| {
        let bad = |why: &dyn std::fmt::Display| bad("command", line, "compare", why);
        match shell_words::split(line).map_err(|error| bad(&error))? {
            words if words.is_empty() => Err(bad(&"it is empty")),
            _ if through_shell => Ok(["/bin/sh", "-c", line].map(OsString::from).into()),
            words => Ok(words.into_iter().map(OsString::from).collect()),
        }
    };
    lines.iter().map(words).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shells_own_syntax_needs_one() {
        for line in
            ["ls -l", "awk '{ print $1; }' f", r#"echo "a|b" \;"#, "dd if=x", "git show a~1"]
        {
            assert!(!needs_shell(line), "{line}");
        }
        for line in ["a | b", "a >f", "A=1 b", r#"echo "$HOME""#, "ls *.c", "ls ~", "a && b"] {
            assert!(needs_shell(line), "{line}");
        }
        let both = split(&["a 'b c'".into(), "d | e".into()]).unwrap();
        assert_eq!(both[0], ["/bin/sh", "-c", "a 'b c'"]);
        assert_eq!(split(&["a 'b c'".into()]).unwrap()[0], ["a", "b c"]);
    }
}
