//! What reading a counter gives.

/// Where a figure comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A counter that saw all that was asked for.
    Counter,
    /// A counter that saw only user mode, since Linux allows this user no more.
    UserModeOnly,
    /// The kernel's resource usage, since Linux allows this user no counter for it. For a command's
    /// context switches it includes the children that the command waited for.
    ResourceUsage,
    /// A counter whose events the hardware lets stray to or from another CPU's, as Haswell does with
    /// its memory events under Hyper-Threading, or that it gives only to the nearest 255th of a whole,
    /// as with `PERF_METRICS`.
    Disturbed,
}

/// How much of its time a counter could count, when it shared its row or one kind of core lacks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Turns {
    /// The events that it saw.
    pub counted: u64,
    /// How long it should have counted.
    pub enabled_ns: u64,
    /// How much of that it did.
    pub running_ns: u64,
    /// Whether one kind of core in a hybrid CPU lacks the event. The value is then what was counted,
    /// and is never scaled: the other kind's rate would be a guess.
    pub partial: bool,
}

impl Turns {
    /// The count if the rest of the time was like the part that was measured, or 0 if none was.
    pub(crate) fn scaled(&self) -> u64 {
        if self.running_ns == self.enabled_ns || self.partial {
            return self.counted;
        }
        let scaled = (u128::from(self.counted) * u128::from(self.enabled_ns))
            .checked_div(self.running_ns.into());
        scaled.map_or(0, |scaled| scaled as u64)
    }
}

/// A counter's value, with what is known of its quality.
///
/// ```
/// let faults = libpmc::Pmc::open()?.allocate(&libpmc::Request::process("page-faults"))?;
/// faults.start()?;
/// let before = faults.read()?;
/// std::hint::black_box(vec![1u8; 64 << 20]);
/// let reading = faults.read()?.since(&before);
///
/// let is_exact = reading.source == libpmc::Source::Counter
///     && reading.share() == 1.0
///     && !(reading.incomplete || reading.throttled);
/// println!("{} faults{}", reading.value, if is_exact { "" } else { ", with reservations" });
/// assert!(reading.value > 0);
/// # Ok::<(), libpmc::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// The count, modulo 2^64. For the TSC in system mode, the register itself. It is exact unless
    /// [`share`](Self::share) is below 1, or one of the fields below says otherwise.
    pub value: u64,
    /// Where it comes from.
    pub source: Source,
    /// Whether a process that the counter should cover was not counted: one that gained privilege
    /// by exec or on Linux ran an unreadable program, or a descendant that the owner may not debug.
    /// On Linux it is also set if such an exec cannot be ruled out.
    pub incomplete: bool,
    /// Whether the value is too low because Linux paused a hardware counter that sampled too fast.
    pub throttled: bool,
    /// The times of a counter that may have to take turns: one that is multiplexed or partial, or on
    /// Linux any hardware counter, since other users of `perf_event` can crowd it.
    pub turns: Option<Turns>,
}

impl Reading {
    /// The share of its time that was measured. Below 1 the value is an estimate or
    /// [partial](Turns::partial), and at 0 it says nothing.
    #[must_use]
    pub fn share(&self) -> f64 {
        let partial = self.turns.filter(|turns| turns.running_ns < turns.enabled_ns);
        partial.map_or(1.0, |turns| turns.running_ns as f64 / turns.enabled_ns as f64)
    }

    /// What was counted between an `earlier` reading of the same counter and this one.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let turns = self.turns.zip(earlier.turns).map(|(now, then)| {
            let running_ns = now.running_ns.saturating_sub(then.running_ns);
            let waited_ns =
                (now.enabled_ns - now.running_ns).saturating_sub(then.enabled_ns - then.running_ns);
            Turns {
                counted: now.counted.wrapping_sub(then.counted),
                enabled_ns: running_ns + waited_ns,
                running_ns,
                partial: now.partial,
            }
        });
        let value = turns.map_or(self.value.wrapping_sub(earlier.value), |turns| turns.scaled());
        Self { value, turns, ..*self }
    }
}
