//! The lines around each frame of the user's own code, from the files on this machine.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use hipleak_report::Frame;
use hipleak_report::wording::escape;
use hipleak_symbols::SymbolOptions;
use serde::Serialize;

const LINES_AROUND: u32 = 3;
const MAX_LINE_CHARACTERS: usize = 240;
const MAX_FILE_BYTES: u64 = 16 << 20;
/// A recording can name any path, and the page gets passed on, so only source code is read.
const EXTENSIONS: &str = "c cc cpp cxx c++ cu cuh hip h hh hpp hxx inc inl ipp tcc tpp f for f90 f95 f03 f08 \
                          py pyx pxd pxi rs jl go zig";

#[derive(Serialize)]
pub struct Excerpts {
    path: String,
    /// By their numbers.
    lines: BTreeMap<u32, String>,
    /// It is newer than the program that was built from it, so its lines may have moved.
    changed: bool,
}

struct Wanted<'a> {
    path: &'a str,
    module: Option<&'a str>,
    lines: BTreeSet<u32>,
}

pub struct SourceFiles<'a> {
    symbols: Option<&'a SymbolOptions>,
    numbers: HashMap<&'a str, usize>,
    files: Vec<Wanted<'a>>,
}

impl<'a> SourceFiles<'a> {
    pub fn new(symbols: Option<&'a SymbolOptions>) -> SourceFiles<'a> {
        SourceFiles { symbols, numbers: HashMap::new(), files: Vec::new() }
    }

    /// The position among the files of the frame's source, or else of its module.
    pub fn file_of(&mut self, frame: &'a Frame) -> Option<usize> {
        let path = frame.file.as_deref().or(frame.module.as_deref())?;
        let number = *self.numbers.entry(path).or_insert_with(|| {
            let module = frame.module.as_deref().filter(|_| !frame.interpreted);
            self.files.push(Wanted { path, module, lines: BTreeSet::new() });
            self.files.len() - 1
        });
        if let Some(line) = frame.line.filter(|_| !frame.library && self.symbols.is_some()) {
            let around = line.saturating_sub(LINES_AROUND)..=line.saturating_add(LINES_AROUND);
            self.files[number].lines.extend(around);
        }
        Some(number)
    }

    pub fn read(self) -> Vec<Excerpts> {
        let excerpts = |wanted: &Wanted| {
            let file = (!wanted.lines.is_empty()).then(|| self.find(wanted.path)).flatten();
            let bytes = file.as_deref().filter(|file| is_source(file)).and_then(|file| fs::read(file).ok());
            let modified = |file: Option<PathBuf>| fs::metadata(file?).ok()?.modified().ok();
            let times = modified(file).zip(modified(wanted.module.and_then(|module| self.find(module))));
            Excerpts {
                path: escape(wanted.path).into_owned(),
                lines: pick(&String::from_utf8_lossy(&bytes.unwrap_or_default()), &wanted.lines),
                changed: times.is_some_and(|(source, module)| source > module),
            }
        };
        self.files.iter().map(excerpts).collect()
    }

    /// With links resolved, so that the name says what the file is.
    fn find(&self, path: &str) -> Option<PathBuf> {
        let places = self.symbols?.under_sysroot(Path::new(path)).into_iter().chain([path.into()]);
        places.into_iter().find_map(|place| fs::canonicalize(place).ok())
    }
}

fn is_source(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
        && fs::metadata(file).is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)
}

fn pick(text: &str, wanted: &BTreeSet<u32>) -> BTreeMap<u32, String> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let show = |line: &str| {
        let line = hipleak_recording::secrets::scrub_source_line(line.trim_end()).replace('\t', "    ");
        let cut = line.char_indices().nth(MAX_LINE_CHARACTERS).map(|(end, _)| format!("{}…", &line[..end]));
        escape(&cut.unwrap_or(line)).into_owned()
    };
    lines.filter(|(number, _)| wanted.contains(number)).map(|(number, line)| (number, show(line))).collect()
}
