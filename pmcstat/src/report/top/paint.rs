//! How a page of `-T` looks.

use pmc_profile::Row;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, Cell, Table, TableState};

use super::names::shorten;

/// All that the screen shows.
#[derive(Default)]
pub struct Page {
    pub heading: String,
    /// The title of the last column.
    pub remarks: &'static str,
    pub rows: Vec<Row>,
    pub selection: TableState,
    pub status: [String; 2],
}

pub fn paint(frame: &mut Frame<'_>, page: &mut Page) {
    let parts =
        [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1), Constraint::Length(1)];
    let [heading, body, mode, keys] = Layout::vertical(parts).areas(frame.area());
    frame.render_widget(Line::from(&*page.heading).bold(), heading);
    frame.render_widget(Line::from(&*page.status[0]).dim(), mode);
    frame.render_widget(Line::from(&*page.status[1]).dim(), keys);

    // The selection's mark, the share and the gaps take 10 columns.
    let (all, mut left) = (usize::from(body.width), usize::from(body.width).saturating_sub(10));
    type Text = fn(&Row) -> &str;
    let columns: [(Text, usize, usize); 3] = [
        (|row| &row.image, 10, all / 5),
        (|row| &row.function, 30, all / 2),
        (|row| &row.callers, all, all),
    ];
    let columns = columns.map(|(text, least, most)| {
        let longest = page.rows.iter().map(|row| text(row).chars().count()).max().unwrap_or(0);
        let width = longest.min(most).max(least).min(left);
        left -= width;
        (text, width, shorten(page.rows.iter().map(text), width))
    });
    let rows = page.rows.iter().map(|row| {
        let color = match row.share {
            10.0.. => Color::Red,
            5.0.. => Color::Yellow,
            _ => Color::Reset,
        };
        let texts = columns.iter().map(|(text, _, cut)| Cell::new(&*cut[text(row)]));
        widgets::Row::new(
            [Cell::new(format!("{:5.1}", row.share)).fg(color)].into_iter().chain(texts),
        )
    });
    let widths = [5].into_iter().chain(columns.iter().map(|it| it.1 as u16));
    let titles = widgets::Row::new(["%SAMP", "IMAGE", "FUNCTION", page.remarks]).reversed();
    let table = Table::new(rows, widths)
        .header(titles)
        .highlight_symbol("> ")
        .row_highlight_style(Style::new().bold());
    frame.render_stateful_widget(table, body, &mut page.selection);
}
