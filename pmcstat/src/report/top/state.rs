//! What `-T` shows, and how the keys change it.

use pmc_profile::{Leaf, Samples, Symbols, Top, TopView, View};

use crate::plan::report::Request;
use crate::report::feed::Feed;

const CTRL_A: u8 = 1;
const CTRL_C: u8 = 3;
const CTRL_D: u8 = 4;
const KEYS: &str =
    "q quit  space pause  ^A all  ^D interval  p event  m merge  n view  A address  I offset";

#[derive(PartialEq, Eq)]
pub enum Key {
    Quit,
    Other,
}

pub struct State {
    feed: Feed,
    symbols: Symbols,
    view: View,
    top: TopView,
    /// The samples at the start and the end of the last interval.
    before: Samples,
    now: Samples,
    accumulates: bool,
    is_paused: bool,
    has_ended: bool,
    /// Which of the tables is shown.
    event: usize,
    last_key: u8,
}

impl State {
    pub fn new(request: &Request, top: TopView, feed: Feed, is_run: bool) -> Self {
        Self {
            feed,
            symbols: Symbols::new(request.root.clone()),
            view: View { lines: false, frames: false, ..request.view },
            top,
            before: Samples::default(),
            now: Samples::default(),
            accumulates: !is_run,
            is_paused: false,
            has_ended: false,
            event: 0,
            last_key: 0,
        }
    }

    /// Moves to the next interval, and returns true, unless it is paused.
    pub fn advance(&mut self) -> bool {
        if !self.is_paused {
            self.before = std::mem::replace(&mut self.now, self.feed.snapshot());
        }
        !self.is_paused
    }

    /// Moves to the whole of a log that has ended.
    pub fn end(&mut self) {
        (self.before, self.now) = (Samples::default(), self.feed.snapshot());
        (self.has_ended, self.is_paused) = (true, false);
    }

    pub fn tables(&mut self) -> Vec<Top> {
        let recent = (!self.accumulates).then(|| self.now.since(&self.before));
        self.symbols.profile(recent.as_ref().unwrap_or(&self.now), self.view).top(self.top)
    }

    pub fn table(&mut self) -> Option<Top> {
        let mut tables = self.tables();
        self.event.checked_rem(tables.len()).map(|index| tables.swap_remove(index))
    }

    pub fn status(&self) -> String {
        let mode = match self {
            Self { has_ended: true, .. } => "whole log",
            Self { is_paused: true, .. } => "paused",
            Self { accumulates: true, .. } => "all so far",
            _ => "last interval",
        };
        format!("[{mode}]  {KEYS}")
    }

    pub fn press(&mut self, key: u8) -> Key {
        let toggled = |leaf| if self.view.leaf == leaf { Leaf::Function } else { leaf };
        // Stock's manual has the control keys, and its program `c` with a letter.
        match (std::mem::replace(&mut self.last_key, key), key) {
            (_, b'q' | CTRL_C) => return Key::Quit,
            (_, CTRL_A) | (b'c', b'a') => self.accumulates = true,
            (_, CTRL_D) | (b'c', b'd') => self.accumulates = false,
            (_, b' ') => self.is_paused ^= true,
            (_, b'p') => self.event += 1,
            (_, b'm') => self.top.merges ^= true,
            (_, b'n') => self.top.paths ^= true,
            (_, b'f') => self.top.skips_links ^= true,
            (_, b'A') => self.view.leaf = toggled(Leaf::Address),
            (_, b'I') => self.view.leaf = toggled(Leaf::Offset),
            _ => {}
        }
        Key::Other
    }
}
