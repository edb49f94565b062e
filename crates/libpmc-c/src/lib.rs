//! pmc(3) and pmclog(3) for C programs. The headers in `include/` and `docs/man/pmc.3` describe them.
//!
//! A pointer that C may leave null is an `Option` of a reference here. Whatever can panic runs
//! inside one of the guards of `call`.

mod call;
mod counters;
#[cfg(target_os = "freebsd")]
mod direct;
mod log;
mod machine;
mod names;
mod resident;
mod state;
mod tables;
