//! A counter's life from allocation on, and which calls each stage allows.

use super::Refusal;
use crate::{Flags, Mode};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Allocated,
    Running,
    Stopped,
    Released,
}

/// What has to happen for a counter to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Nothing more.
    Ready,
    /// It has never had a target, so it must be attached to its owner first.
    AttachOwner,
}

/// What has been done with a counter so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    phase: Phase,
    had_target: bool,
    had_other_target: bool,
}

impl Progress {
    /// Whether it is counting.
    #[must_use]
    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    /// Checks that it may be written or attached.
    pub fn check_idle(&self) -> Result<(), Refusal> {
        match self.phase {
            Phase::Running => Err(Refusal::Running),
            Phase::Released => Err(Refusal::NoSuchCounter),
            Phase::Allocated | Phase::Stopped => Ok(()),
        }
    }

    /// Whether it may run only while its owner has a log. Sampling the owner alone needs none.
    #[must_use]
    pub fn needs_log(&self, mode: Mode, flags: Flags) -> bool {
        let takes_samples = mode.is_sampling() && !flags.contains(Flags::OVERFLOWS_ONLY);
        let samples_others = takes_samples && (mode.is_system() || self.had_other_target);
        samples_others || flags.intersects(Flags::LOG_PROCCSW | Flags::LOG_PROCEXIT)
    }

    /// Checks that it may start.
    pub fn check_start(
        &self,
        mode: Mode,
        flags: Flags,
        has_targets: bool,
        has_log: bool,
    ) -> Result<Start, Refusal> {
        if self.is_running() {
            return Ok(Start::Ready);
        }
        self.check_idle()?;
        if !has_log && self.needs_log(mode, flags) {
            Err(Refusal::NoLog)
        } else if mode.is_system() || has_targets {
            Ok(Start::Ready)
        } else if self.had_target {
            Err(Refusal::TargetsGone)
        } else {
            Ok(Start::AttachOwner)
        }
    }

    /// Records a start that [`check_start`](Self::check_start) found ready.
    pub fn start(&mut self) {
        self.phase = Phase::Running;
    }

    /// Checks that it may stop.
    pub fn check_stop(&self) -> Result<(), Refusal> {
        match self.phase {
            Phase::Allocated => Err(Refusal::NeverStarted),
            Phase::Released => Err(Refusal::NoSuchCounter),
            Phase::Running | Phase::Stopped => Ok(()),
        }
    }

    /// Records a stop that [`check_stop`](Self::check_stop) allowed.
    pub fn stop(&mut self) {
        self.phase = Phase::Stopped;
    }

    /// Records an attach.
    pub fn attach(&mut self, target_is_owner: bool) {
        self.had_target = true;
        self.had_other_target |= !target_is_owner;
    }

    /// Records the release, for calls that were already under way.
    pub fn release(&mut self) {
        self.phase = Phase::Released;
    }
}
