//! The view as lines for a log. Each starts with the time, so that any one stands alone.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use hipleak_report::wording::{bytes, escape};

use super::board::Board;
use super::{Args, site};

pub fn print(mut board: Board, args: &Args) -> Result<()> {
    loop {
        let time = format!("[{:.1}s]", board.now().seconds);
        let text: String = lines(&board, args).iter().map(|line| format!("{time} {line}\n")).collect();
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            written => written.context("cannot write")?,
        }
        if board.is_over() || args.count == Some(board.now().number) {
            return Ok(());
        }
        std::thread::sleep(args.interval);
        board.update();
    }
}

fn lines(board: &Board, args: &Args) -> Vec<String> {
    let mut lines: Vec<_> = board.shown_processes().iter().map(|process| process.summary()).collect();
    if lines.is_empty() {
        lines.push(board.excuse());
    }
    lines.extend(board.sites(args.sort).iter().take(args.top).map(|site| {
        format!(
            "  {:>10} {:>8} live {:>13}  pid {} device {} {} {} in {}",
            bytes(site.recent.live.bytes),
            site.recent.live.count,
            site::trend(&site.recent),
            site.pid,
            site::device_name(site),
            site.kind,
            escape(site.call.as_deref().unwrap_or("-")),
            site::name(site),
        )
    }));
    lines.extend(board.gaps());
    lines
}
