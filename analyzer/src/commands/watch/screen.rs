//! The view in a terminal.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hipleak_analysis::watch::{Update, WatchedSite};
use hipleak_render::text::page;
use hipleak_render::text::{stack, wants_color};
use hipleak_report::wording::{bytes, escape, number};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use ratatui::crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row, Table};
use ratatui::{DefaultTerminal, Frame};

use super::Args;
use super::board::Board;
use super::site::{self, Order};

const KEYS: &str = "↑↓ select  b bytes  c count  t trend  p process  d device  s stack  q quit";
const MAX_PROCESS_LINES: usize = 4;
const MAX_GAP_LINES: usize = 2;
/// How soon a signal or a new size is noticed.
const POLL: Duration = Duration::from_millis(200);

static IS_ASKED_TO_END: AtomicBool = AtomicBool::new(false);

extern "C" fn ask_to_end(_: c_int) {
    IS_ASKED_TO_END.store(true, Ordering::Relaxed);
}

pub fn show(board: Board, args: &Args) -> Result<()> {
    // Dying at once would leave the terminal in raw mode.
    for ending in [Signal::SIGTERM, Signal::SIGINT] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { signal(ending, SigHandler::Handler(ask_to_end)) }?;
    }
    // Where crossterm sees this signal and a key at once, it loses one of the two until the next comes.
    SigSet::from(Signal::SIGWINCH).thread_block()?;
    let mut terminal = ratatui::try_init().context("cannot use the terminal")?;
    let result = interact(&mut terminal, board, args);
    ratatui::restore();
    result
}

fn interact(terminal: &mut DefaultTerminal, mut board: Board, args: &Args) -> Result<()> {
    let mut view = View::new(args.sort);
    let mut next_update = Instant::now() + args.interval;
    while !IS_ASKED_TO_END.load(Ordering::Relaxed) {
        if Instant::now() >= next_update {
            board.update();
            next_update = Instant::now() + args.interval;
        }
        let size = terminal.draw(|frame| view.draw(frame, &board))?.area.as_size();
        while Instant::now() < next_update
            && !IS_ASKED_TO_END.load(Ordering::Relaxed)
            && terminal.size()? == size
        {
            if event::poll(next_update.saturating_duration_since(Instant::now()).min(POLL))? {
                if event::read()?.as_key_press_event().is_some_and(|key| !view.press(key, &board)) {
                    return Ok(());
                }
                break;
            }
        }
    }
    Ok(())
}

struct View {
    order: Order,
    pid: Option<u32>,
    device: Option<u32>,
    /// The site that the user chose, wherever it moves. Until then, the first.
    selected: Option<(usize, usize)>,
    /// The first row that is shown, and how many fit.
    top: usize,
    height: usize,
    shows_whole_stack: bool,
    color: bool,
}

impl View {
    fn new(order: Order) -> View {
        let color = wants_color(true);
        View {
            order,
            pid: None,
            device: None,
            selected: None,
            top: 0,
            height: 1,
            shows_whole_stack: false,
            color,
        }
    }

    /// With the position of the selected one.
    fn sites<'a>(&self, board: &'a Board) -> (Vec<&'a WatchedSite>, usize) {
        let mut sites = board.sites(self.order);
        sites.retain(|site| {
            self.pid.is_none_or(|pid| pid == site.pid)
                && (self.device.is_none() || self.device == site.device)
        });
        let position = sites.iter().position(|site| Some(site.id) == self.selected);
        (sites, position.unwrap_or(0))
    }

    /// Returns whether to go on.
    fn press(&mut self, key: KeyEvent, board: &Board) -> bool {
        let (sites, position) = self.sites(board);
        let at = |position: usize| sites.get(position).or(sites.last()).map(|site| site.id);
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char('q') | KeyCode::Esc => return false,
            KeyCode::Up | KeyCode::Char('k') => self.selected = at(position.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.selected = at(position + 1),
            KeyCode::PageUp => self.selected = at(position.saturating_sub(self.height)),
            KeyCode::PageDown => self.selected = at(position + self.height),
            KeyCode::Home => self.selected = None,
            KeyCode::End => self.selected = at(usize::MAX),
            KeyCode::Char('b') => (self.order, self.selected) = (Order::Bytes, None),
            KeyCode::Char('c') => (self.order, self.selected) = (Order::Count, None),
            KeyCode::Char('t') => (self.order, self.selected) = (Order::Trend, None),
            KeyCode::Char('p') => {
                self.pid = next(self.pid, board.shown_processes().iter().map(|process| process.pid()))
            }
            KeyCode::Char('d') => {
                self.device = next(self.device, board.sites(self.order).iter().filter_map(|site| site.device))
            }
            KeyCode::Char('s') | KeyCode::Enter => self.shows_whole_stack = !self.shows_whole_stack,
            _ => {}
        }
        true
    }

    fn draw(&mut self, frame: &mut Frame, board: &Board) {
        let heading = self.heading(board);
        let stack_share = if self.shows_whole_stack { 80 } else { 35 };
        let [top, table, stack, keys] = Layout::vertical([
            Constraint::Length(heading.len() as u16),
            Constraint::Min(3),
            Constraint::Percentage(stack_share),
            Constraint::Length(1),
        ])
        .areas(frame.area());
        let (sites, position) = self.sites(board);
        frame.render_widget(Paragraph::new(heading), top);
        self.draw_table(frame, table, board, &sites, position);
        if let Some(site) = sites.get(position) {
            frame.render_widget(self.stack(site), stack);
        }
        frame.render_widget(Line::from(KEYS).dim(), keys);
    }

    fn heading(&self, board: &Board) -> Vec<Line<'static>> {
        let choice =
            |choice: Option<u32>| choice.map_or_else(|| "all".to_owned(), |number| number.to_string());
        let title = format!(
            "hipleak watch  {:.0} s  process: {}  device: {}",
            board.now().seconds,
            choice(self.pid),
            choice(self.device)
        );
        let mut lines = vec![Line::from(title).bold()];
        let mut processes = board.shown_processes();
        if processes.is_empty() {
            lines.push(board.excuse().into());
        }
        processes.retain(|process| self.pid.is_none_or(|pid| pid == process.pid()));
        lines.extend(processes.iter().take(MAX_PROCESS_LINES).map(|process| process.summary().into()));
        if processes.len() > MAX_PROCESS_LINES {
            lines.push(
                Line::from(format!(
                    "… and {} more, which p shows in turn",
                    processes.len() - MAX_PROCESS_LINES
                ))
                .dim(),
            );
        }
        lines.extend(
            board
                .gaps()
                .into_iter()
                .take(MAX_GAP_LINES)
                .map(|gap| Line::styled(gap, self.colored(Color::Yellow))),
        );
        lines
    }

    /// Makes only the rows that fit, of which there may be a hundred thousand.
    fn draw_table(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        board: &Board,
        sites: &[&WatchedSite],
        position: usize,
    ) {
        self.height = usize::from(area.height.saturating_sub(1)).max(1);
        self.top = self.top.clamp(position.saturating_sub(self.height - 1), position);
        let shown = &sites[self.top..sites.len().min(self.top + self.height)];
        let sorted = |name: &str, order| format!("{}{name}", if self.order == order { "▼" } else { "" });
        let [size, count, trend] =
            [("BYTES", Order::Bytes), ("COUNT", Order::Count), ("TREND", Order::Trend)]
                .map(|(name, order)| sorted(name, order));
        let header = [&size, &count, &trend, "", "PID", "DEV", "KIND", "SITE"].map(String::from);
        // On a narrow terminal, the site's name matters more than the sparkline.
        let now = (area.width >= 100).then(|| board.now());
        let texts: Vec<_> = shown.iter().map(|site| columns(site, now)).collect();

        // The numbers get room to grow, so that the columns stand still.
        let widths = [9, 7, 12, 0, 0, 0, 0].into_iter().enumerate().map(|(column, least)| {
            let widest = texts.iter().chain([&header]).map(|row| row[column].chars().count());
            Constraint::Length(widest.fold(least, usize::max) as u16)
        });
        let table = Table::default().widths(widths.chain([Constraint::Fill(1)]));
        let rows = (self.top..).zip(shown).zip(texts).map(|((number, site), texts)| {
            let trend = site.growth.as_ref().map_or(Style::new(), |growth| {
                self.colored(if growth.sustained { Color::Red } else { Color::Yellow })
            });
            row(texts, trend).style(if number == position { Style::new().reversed() } else { Style::new() })
        });
        frame.render_widget(table.rows(rows).header(row(header, Style::new()).bold()), area);
    }

    fn stack(&self, site: &WatchedSite) -> Paragraph<'static> {
        let text = page::to_string(false, |page| stack::write(&site.stack, 2, self.shows_whole_stack, page));
        let title = format!(" Made by {} ", escape(site.call.as_deref().unwrap_or("an unknown call")));
        Paragraph::new(text).block(Block::new().borders(Borders::TOP).title(title))
    }

    fn colored(&self, color: Color) -> Style {
        if self.color { Style::new().fg(color) } else { Style::new() }
    }
}

/// Without `now`, it has no sparkline.
fn columns(site: &WatchedSite, now: Option<Update>) -> [String; 8] {
    [
        bytes(site.recent.live.bytes),
        number(site.recent.live.count),
        site::trend(&site.recent),
        now.map(|now| site::sparkline(&site.recent, now)).unwrap_or_default(),
        site.pid.to_string(),
        site::device_name(site),
        site.kind.to_string(),
        site::name(site),
    ]
}

fn row([size, count, rate, sparkline, rest @ ..]: [String; 8], trend: Style) -> Row<'static> {
    let right = |text: String| Cell::from(Line::from(text).right_aligned());
    let figures = [right(size), right(count), right(rate).style(trend), Cell::from(sparkline).style(trend)];
    Row::new(figures.into_iter().chain(rest.map(Cell::from)))
}

/// Goes from all to each choice in turn, and back to all.
fn next(current: Option<u32>, choices: impl Iterator<Item = u32>) -> Option<u32> {
    choices.collect::<BTreeSet<_>>().into_iter().find(|&choice| Some(choice) > current)
}
