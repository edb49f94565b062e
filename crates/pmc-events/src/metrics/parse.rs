//! The syntax of formulas, which is perf's and takes Intel's too. The libraries for expressions have
//! neither its `a if condition else b` nor its names, as in `page-faults` and `cpu@ev\,cmask\=6@`.

use super::formula::{Formula, Op, Step};

/// The most bytes in a formula. Intel's longest has about half as many.
pub const LENGTH_MAX: usize = 64 << 10;
/// How deep its parentheses and conditions may nest. Intel's go about 15 deep.
pub const NESTING_MAX: usize = 64;

/// From the loosest to the tightest. `>=` and `<=` are read as the opposite of `<` and `>`.
const LEVELS: [&[(&str, Op)]; 5] = [
    &[("||", Op::Or), ("|", Op::Or)],
    &[("&&", Op::And), ("&", Op::And)],
    &[("<", Op::Less), (">", Op::Greater)],
    &[("+", Op::Add), ("-", Op::Subtract)],
    &[("*", Op::Multiply), ("/", Op::Divide), ("%", Op::Remainder)],
];

struct Parser<'a> {
    rest: &'a str,
    steps: Vec<Step>,
    depth: usize,
}

fn is_of_name(c: char) -> bool {
    c.is_alphanumeric() || "_.:-#".contains(c)
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let is_whole =
            |rest: &&str| !(token.starts_with(char::is_alphabetic) && rest.starts_with(is_of_name));
        self.rest.strip_prefix(token).filter(is_whole).inspect(|rest| self.rest = rest).is_some()
    }

    fn unexpected(&self, wanted: &str) -> String {
        match String::from_iter(self.rest.trim().chars().take(20)) {
            text if text.is_empty() => format!("it ends where {wanted} should come"),
            text => format!("{wanted} should come at \"{text}\""),
        }
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("\"{token}\""))) }
    }

    fn expression(&mut self) -> Result<(), String> {
        self.depth += 1;
        if self.depth > NESTING_MAX {
            return Err(format!("it nests past the limit of {NESTING_MAX} levels"));
        }
        self.operands(0)?;
        if self.eat("if") {
            self.operands(0).and_then(|()| self.expect("else")).and_then(|()| self.expression())?;
            self.steps.push(Step::Choose);
        }
        self.depth -= 1;
        Ok(())
    }

    fn operands(&mut self, level: usize) -> Result<(), String> {
        let Some(ops) = LEVELS.get(level) else { return self.signed() };
        self.operands(level + 1)?;
        while let Some(&(_, op)) = ops.iter().find(|(token, _)| self.eat(token)) {
            let or_equal = matches!(op, Op::Less | Op::Greater) && self.eat("=");
            self.operands(level + 1)?;
            match or_equal {
                true => self.steps.extend([
                    Step::Apply(if op == Op::Less { Op::Greater } else { Op::Less }),
                    Step::Number(1.0),
                    Step::Apply(Op::Less),
                ]),
                false => self.steps.push(Step::Apply(op)),
            }
        }
        Ok(())
    }

    fn signed(&mut self) -> Result<(), String> {
        let is_negative = self.eat("-");
        self.operand()?;
        self.steps.extend(
            is_negative
                .then_some([Step::Number(-1.0), Step::Apply(Op::Multiply)])
                .into_iter()
                .flatten(),
        );
        Ok(())
    }

    fn operand(&mut self) -> Result<(), String> {
        if self.eat("(") {
            return self.expression().and_then(|()| self.expect(")"));
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.number();
        }
        let name = self.name()?;
        if !self.eat("(") {
            self.steps.push(Step::Name(name));
            return Ok(());
        }
        let step = match &*name.to_ascii_lowercase() {
            "min" => self.pair(Op::Min)?,
            "max" => self.pair(Op::Max)?,
            "d_ratio" => self.pair(Op::Divide)?,
            function @ ("source_count" | "has_event") => {
                Step::Name(format!("#{function} {}", self.name()?))
            }
            _ => {
                return Err(format!(
                    "{name} is no function; there are min, max, d_ratio, source_count and has_event"
                ));
            }
        };
        self.steps.push(step);
        self.expect(")")
    }

    fn pair(&mut self, op: Op) -> Result<Step, String> {
        self.expression().and_then(|()| self.expect(",")).and_then(|()| self.expression())?;
        Ok(Step::Apply(op))
    }

    fn number(&mut self) -> Result<(), String> {
        let mut last = ' ';
        let goes_on = |c: char| {
            let before = std::mem::replace(&mut last, c);
            c.is_ascii_alphanumeric() || c == '.' || "+-".contains(c) && "eE".contains(before)
        };
        let (text, rest) =
            self.rest.split_at(self.rest.len() - self.rest.trim_start_matches(goes_on).len());
        let value =
            text.parse().ok().or_else(|| crate::tables::fields::number(text).map(|it| it as f64));
        self.steps.push(Step::Number(
            value.filter(|it| it.is_finite()).ok_or_else(|| self.unexpected("a number"))?,
        ));
        self.rest = rest;
        Ok(())
    }

    /// `@` stands for the slashes around a PMU's terms, and a backslash takes any character in.
    fn name(&mut self) -> Result<String, String> {
        let (mut name, mut is_inside, mut chars) =
            (String::new(), false, self.rest.trim_start().chars());
        while let Some(c) =
            chars.clone().next().filter(|&c| is_inside || is_of_name(c) || "@\\".contains(c))
        {
            chars.next();
            is_inside ^= c == '@';
            name.extend(match c {
                '\\' => chars.next(),
                '@' => Some('/'),
                c => Some(c),
            });
        }
        if name.is_empty() || name.starts_with('-') {
            return Err(self.unexpected("an event or a number"));
        }
        self.rest = chars.as_str();
        Ok(name)
    }
}

impl Formula {
    /// Reads one, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > LENGTH_MAX {
            return Err(format!("it is past the limit of {} KiB", LENGTH_MAX >> 10));
        }
        let mut parser = Parser { rest: text, steps: Vec::new(), depth: 0 };
        parser.expression()?;
        if parser.rest.trim().is_empty() {
            Ok(Self(parser.steps))
        } else {
            Err(parser.unexpected("an operator"))
        }
    }
}

/// The items of a list of metrics. A comma inside a definition's parentheses or terms parts nothing.
pub fn split_metrics(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_inside) = (0i64, false);
    let parts = move |c: char| {
        depth += i64::from(c == '(') - i64::from(c == ')');
        is_inside ^= c == '@';
        ",;\n".contains(c) && depth <= 0 && !is_inside
    };
    list.split(parts).map(str::trim).filter(|item| !item.is_empty())
}
