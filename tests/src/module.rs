//! FreeBSD's kernel modules and sysctls, which go back to what they were.

use crate::tool::run;
use crate::world::{Outcome, skip};

/// A module that stays loaded until this is dropped.
pub struct Loaded(&'static str);

impl Loaded {
    /// Loads one of ours.
    pub fn new(name: &'static str) -> Self {
        run(&format!("kldload {name}.ko")).ok();
        Self(name)
    }

    /// Loads FreeBSD's own driver.
    pub fn stock() -> Self {
        run("kldload hwpmc").ok();
        Self("hwpmc")
    }

    /// The test build, with the PMU model of this name.
    pub fn model(name: &str) -> Self {
        let _helper = Self::new("pmctest");
        run(&format!("sysctl debug.pmctest.model={name}")).ok();
        let driver = Self::new("hwpmc-model");
        run("sysctl debug.pmctest.model=skylake").ok();
        driver
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let unloaded = run(&format!("kldunload {}", self.0));
        assert!(unloaded.status == Some(0) || std::thread::panicking(), "{unloaded:?}");
    }
}

/// A sysctl that has another value until this is dropped.
pub struct Setting(String);

impl Setting {
    /// Sets it, or skips if that cannot be done.
    pub fn or_skip(name: &str, value: u32) -> Outcome<Self> {
        let old = run(&format!("sysctl -e {name}")).out;
        if run(&format!("sysctl {name}={value}")).status != Some(0) {
            return skip(&format!("it needs to set {name}"));
        }
        Ok(Self(old))
    }

    /// Sets it.
    pub fn new(name: &str, value: u32) -> Self {
        Self::or_skip(name, value).unwrap()
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        run(&format!("sysctl {}", self.0)).ok();
    }
}
