//! A formula as steps on a stack, so that nothing that is done with a long one recurses.

/// What is done with the values on top of the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are those of arithmetic")]
pub enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    Less,
    Greater,
    And,
    Or,
}

/// One step of a formula.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Pushes a number.
    Number(f64),
    /// Pushes the value of an event, a constant or another metric.
    Name(String),
    /// Replaces two values with one.
    Apply(Op),
    /// Replaces `a`, `condition` and `b` with `a if condition else b`.
    Choose,
}

/// An expression. Its steps leave one value.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula(pub(super) Vec<Step>);

/// The most steps, once the metrics that a formula names are written out.
const STEPS_MAX: usize = 100_000;

impl Op {
    fn apply(self, a: f64, b: f64) -> f64 {
        let truth = |holds: bool| f64::from(u8::from(holds));
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Less => truth(a < b),
            Self::Greater => truth(a > b),
            Self::And => truth(a != 0.0 && b != 0.0),
            Self::Or => truth(a != 0.0 || b != 0.0),
        }
    }
}

fn take<T, const N: usize>(stack: &mut Vec<T>) -> [T; N] {
    let mut top = stack.drain(stack.len() - N..);
    std::array::from_fn(|_| top.next().expect("the parser has pushed the operands"))
}

impl Formula {
    /// One that is a number.
    #[must_use]
    pub fn number(value: f64) -> Self {
        Self(vec![Step::Number(value)])
    }

    /// One that is a name.
    #[must_use]
    pub fn name(name: &str) -> Self {
        Self(vec![Step::Name(name.to_owned())])
    }

    /// `self op other`.
    #[must_use]
    pub fn with(mut self, op: Op, other: Self) -> Self {
        self.0.extend(other.0.into_iter().chain([Step::Apply(op)]));
        self
    }

    /// Each name in it, once, in order.
    #[must_use]
    pub fn names(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        let names = self
            .0
            .iter()
            .filter_map(|step| if let Step::Name(name) = step { Some(&**name) } else { None });
        names.filter(|&name| seen.insert(name)).collect()
    }

    /// The formula with each name replaced. A branch that constants rule out goes, and its errors too.
    pub fn replace<E: From<String>>(
        &self,
        mut meaning: impl FnMut(&str) -> Result<Self, E>,
    ) -> Result<Self, E> {
        let (mut stack, mut steps) = (Vec::<Result<Self, E>>::new(), 0);
        let constant =
            |it: &Self| if let [Step::Number(value)] = it.0[..] { Some(value) } else { None };
        for step in &self.0 {
            let next = match step {
                Step::Number(value) => Ok(Self::number(*value)),
                Step::Name(name) => meaning(name).inspect(|it| steps += it.0.len()),
                Step::Apply(op) => {
                    let [a, b] = take(&mut stack);
                    a.and_then(|a| {
                        let b = b?;
                        let folded = constant(&a).zip(constant(&b)).map(|(a, b)| op.apply(a, b));
                        Ok(folded
                            .filter(|it| it.is_finite())
                            .map_or_else(|| a.with(*op, b), Self::number))
                    })
                }
                Step::Choose => {
                    let [a, condition, b] = take(&mut stack);
                    condition.and_then(|condition| match constant(&condition) {
                        Some(0.0) => b,
                        Some(_) => a,
                        None => Ok(Self([a?.0, condition.0, b?.0, vec![Step::Choose]].concat())),
                    })
                }
            };
            if steps > STEPS_MAX {
                return Err(format!(
                    "with the metrics that it names, it is past the limit of {STEPS_MAX} terms"
                )
                .into());
            }
            stack.push(next);
        }
        let [whole] = take(&mut stack);
        whole
    }

    /// Its value, which is finite, or why it has none.
    pub fn value(&self, value_of: impl Fn(&str) -> Result<f64, String>) -> Result<f64, String> {
        // A value that is 0 comes with a name that has made it so.
        let mut stack = Vec::<Result<(f64, Option<&str>), String>>::new();
        for step in &self.0 {
            let next = match step {
                Step::Number(value) => Ok((*value, None)),
                Step::Name(name) => value_of(name).map(|value| (value, Some(&**name))),
                Step::Apply(op) => match take(&mut stack) {
                    [Err(why), _] | [_, Err(why)] => Err(why),
                    [Ok((a, one)), Ok((b, other))] => match (op.apply(a, b), other) {
                        (value, _) if value.is_finite() => Ok((value, one.or(other))),
                        _ if b != 0.0 => Err("its value is too large".to_owned()),
                        (_, Some(name)) => {
                            Err(format!("it divides by 0, as {name} counted nothing"))
                        }
                        (_, None) => Err("it divides by 0".to_owned()),
                    },
                },
                Step::Choose => {
                    let [a, condition, b] = take(&mut stack);
                    condition.and_then(|(condition, _)| if condition == 0.0 { b } else { a })
                }
            };
            stack.push(next.map(|(value, name)| (value, name.filter(|_| value == 0.0))));
        }
        let [whole] = take(&mut stack);
        whole.map(|(value, _)| value)
    }
}
