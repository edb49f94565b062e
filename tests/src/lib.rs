//! The conformance suite, written once against `libpmc`, and the worlds that it runs in.

pub mod cases;
pub mod harness;
pub mod instructions;
pub mod log;
pub mod model;
pub mod module;
pub mod os;
pub mod pages;
pub mod real;
pub mod scenes;
pub mod service;
pub mod simulated;
pub mod split;
pub mod tool;
pub mod world;
