//! What `-T` shows, and how the keys change it.

use pmc_profile::{Files, Filter, Leaf, Profile, Row, Samples, Symbols, Top, TopView, View};

use super::keys::Key;
use super::paint::Page;
use crate::plan::report::Request;
use crate::report::feed::Feed;

const CTRL_A: char = '\x01';
const CTRL_C: char = '\x03';
const CTRL_D: char = '\x04';

const MOVES: &str = "q quit  Up/Down scroll  / search  Enter open  Esc back";
const KEYS: &str =
    "space pause  ^A all  ^D interval  p event  m merge  n view  A address  I offset";

/// How an opened function's rows are related to it, in the order of [`Profile::around`].
const RELATIONS: [&str; 3] = ["caller", "callee", "line"];

pub struct State {
    feed: Feed,
    symbols: Symbols,
    filter: Filter,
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
    last_letter: char,
    /// The text that rows must have, and whether it is still being typed.
    search: String,
    is_typing: bool,
    /// The functions that have been opened, each with the selection to come back to.
    opened: Vec<(Row, Option<usize>)>,
    page: Page,
    /// Whether the page's rows are those that the settings call for.
    is_fresh: bool,
}

impl State {
    pub fn new(
        request: &Request,
        top: TopView,
        (feed, files): (Feed, Files),
        is_run: bool,
    ) -> Self {
        Self {
            feed,
            symbols: Symbols::new(request.root.clone()).with_files(files),
            filter: request.filter.clone(),
            view: View { lines: false, frames: false, ..request.view },
            top,
            before: Samples::default(),
            now: Samples::default(),
            accumulates: !is_run,
            is_paused: false,
            has_ended: false,
            event: 0,
            last_letter: ' ',
            search: String::new(),
            is_typing: false,
            opened: Vec::new(),
            page: Page::default(),
            is_fresh: false,
        }
    }

    /// Moves to the next interval, and returns true, unless it is paused.
    pub fn advance(&mut self) -> bool {
        if !self.is_paused {
            self.before = std::mem::replace(&mut self.now, self.feed.snapshot());
            self.is_fresh = false;
        }
        !self.is_paused
    }

    /// Moves to the whole of a log that has ended.
    pub fn end(&mut self) {
        (self.before, self.now) = (Samples::default(), self.feed.snapshot());
        (self.has_ended, self.is_paused, self.is_fresh) = (true, false, false);
    }

    fn with_profile<T>(&mut self, view: View, read: impl FnOnce(&Profile<'_>) -> T) -> T {
        let mut samples =
            if self.accumulates { self.now.clone() } else { self.now.since(&self.before) };
        self.symbols.select(&mut samples, &self.filter);
        read(&self.symbols.profile(&samples, view))
    }

    pub fn tables(&mut self) -> Vec<Top> {
        let top = self.top;
        self.with_profile(self.view, |profile| profile.top(top))
    }

    /// The heading and the rows, before any search.
    fn rows(&mut self) -> Option<(String, Vec<Row>)> {
        // A search finds the rows under the threshold too.
        let top = TopView {
            threshold: if self.search.is_empty() { self.top.threshold } else { 0.0 },
            ..self.top
        };
        let (opened, event) = (self.opened.last().map(|(row, _)| row.clone()), self.event);
        self.with_profile(View { lines: opened.is_some(), ..self.view }, |profile| {
            let mut tables = profile.top(top);
            let table = tables.swap_remove(event.checked_rem(tables.len())?);
            let Some(Row { image, function, .. }) = opened else {
                return Some((table.heading, table.rows));
            };
            let lists =
                profile.around(&table.event, (&image, &function)).into_iter().zip(RELATIONS);
            let rows = lists.flat_map(|(rows, relation)| {
                rows.into_iter().map(|row| Row { callers: relation.into(), ..row })
            });
            Some((
                format!("{function} in {image}, in percent of all {}", table.event),
                rows.collect(),
            ))
        })
    }

    pub fn page(&mut self) -> &mut Page {
        if !std::mem::replace(&mut self.is_fresh, true) {
            (self.page.heading, self.page.rows) =
                self.rows().unwrap_or(("No samples so far".into(), Vec::new()));
            let wanted = self.search.to_lowercase();
            self.page.rows.retain(|row| {
                [&row.function, &row.image].iter().any(|it| it.to_lowercase().contains(&wanted))
            });
            self.page.remarks = if self.opened.is_empty() { "CALLERS" } else { "IS ITS" };
        }
        let last = self.page.rows.len().saturating_sub(1);
        self.page.selection.select(Some(self.page.selection.selected().unwrap_or(0).min(last)));
        let mode = match self {
            Self { has_ended: true, .. } => "whole log",
            Self { is_paused: true, .. } => "paused",
            Self { accumulates: true, .. } => "all so far",
            _ => "last interval",
        };
        let search = if self.is_typing || !self.search.is_empty() {
            format!("/{}  ", self.search)
        } else {
            String::new()
        };
        self.page.status = [format!("[{mode}]  {search}{MOVES}"), KEYS.into()];
        &mut self.page
    }

    /// Acts on a key, and returns false for one that quits.
    pub fn press(&mut self, key: Key) -> bool {
        let selected = self.page().selection.selected();
        let key = match key {
            Key::Letter('j') if !self.is_typing => Key::Move(1),
            Key::Letter('k') if !self.is_typing => Key::Move(-1),
            Key::Erase if !self.is_typing => Key::Back,
            key => key,
        };
        match key {
            Key::Letter(CTRL_C) => return false,
            Key::Move(rows) => {
                self.page.selection.select(selected.map(|it| it.saturating_add_signed(rows)))
            }
            Key::Letter(letter) if self.is_typing => {
                self.search.extend((!pmclog::is_control(letter)).then_some(letter))
            }
            Key::Erase => _ = self.search.pop(),
            Key::Open if self.is_typing => self.is_typing = false,
            Key::Open => {
                let row = selected.and_then(|at| self.page.rows.get(at));
                if let Some(row) = row.filter(|row| {
                    self.opened.is_empty()
                        || (row.callers != RELATIONS[2] && row.function != "[itself]")
                }) {
                    self.opened.push((row.clone(), selected.filter(|_| self.search.is_empty())));
                    self.search.clear();
                    self.page.selection.select(None);
                }
            }
            Key::Back if self.is_typing || !self.search.is_empty() => {
                (self.search, self.is_typing) = Default::default()
            }
            Key::Back => {
                self.page.selection.select(self.opened.pop().map_or(selected, |(_, before)| before))
            }
            Key::Letter('q') => return false,
            Key::Letter(letter) => self.set(letter),
        }
        self.is_fresh = matches!(key, Key::Move(_));
        true
    }

    fn set(&mut self, letter: char) {
        let toggled = |leaf| if self.view.leaf == leaf { Leaf::Function } else { leaf };
        // Stock's manual has the control keys, and its program `c` with a letter.
        match (std::mem::replace(&mut self.last_letter, letter), letter) {
            (_, CTRL_A) | ('c', 'a') => self.accumulates = true,
            (_, CTRL_D) | ('c', 'd') => self.accumulates = false,
            (_, ' ') => self.is_paused ^= true,
            (_, '/') => (self.search, self.is_typing) = (String::new(), true),
            (_, 'p') => self.event += 1,
            (_, 'm') => self.top.merges ^= true,
            (_, 'n') => self.top.paths ^= true,
            (_, 'f') => self.top.skips_links ^= true,
            (_, 'A') => self.view.leaf = toggled(Leaf::Address),
            (_, 'I') => self.view.leaf = toggled(Leaf::Offset),
            _ => {}
        }
    }
}
