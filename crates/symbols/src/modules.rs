//! Names the addresses of native modules, and remembers each answer.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use crate::installed::Installed;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym};
use hipleak_recording::{InterpretedFrame, Module, ModuleId};
use hipleak_report::Frame;
use rustc_hash::FxHashMap;

use crate::code::Code;
use crate::{Strings, SymbolOptions, locate, ownership};
use hipleak_report::names::{self, Name};

/// A suite can have thousands of programs, and each open one costs descriptors and its parsed
/// debug data. The least recently used is closed.
const MAX_OPEN: usize = 32;

pub struct Modules {
    options: SymbolOptions,
    numbers: FxHashMap<Module, usize>,
    known: Vec<KnownModule>,
    interpreted: FxHashMap<InterpretedFrame, Frame>,
    open: VecDeque<Open>,
    strings: Strings,
    installed: Installed,
    remarks: Vec<String>,
}

struct KnownModule {
    module: Module,
    library: bool,
    stripped: bool,
    files: Vec<PathBuf>,
    frames: FxHashMap<u64, Vec<Frame>>,
}

struct Open {
    number: usize,
    symbolizer: blazesym::symbolize::Symbolizer,
    code: OnceCell<Option<Code>>,
}

/// A function's machine code.
pub struct Function {
    pub module: usize,
    pub range: Range<u64>,
    /// Mangled, and without a clone's suffix.
    pub symbol: String,
}

/// One function at an address, as a file names it.
struct NamedFunction {
    symbol: String,
    position: Option<(PathBuf, Option<u32>)>,
}

impl Modules {
    pub fn new(options: SymbolOptions) -> Modules {
        Modules {
            options,
            numbers: FxHashMap::default(),
            known: Vec::new(),
            interpreted: FxHashMap::default(),
            open: VecDeque::new(),
            strings: Strings::default(),
            installed: Installed::default(),
            remarks: Vec::new(),
        }
    }

    pub fn options(&self) -> &SymbolOptions {
        &self.options
    }

    pub fn remarks(&self) -> &[String] {
        &self.remarks
    }

    /// The same for every process that loaded this build from this path.
    pub fn number(&mut self, recorded: &Module) -> usize {
        let mut module = Module { id: ModuleId(0), load_bias: 0, ..recorded.clone() };
        if module.build_id.is_some() {
            (module.file_bytes, module.modified_unix_ns) = (None, None);
        }
        *self.numbers.entry(module).or_insert_with_key(|module| {
            let files = locate::files(module, &self.options).unwrap_or_else(|remark| {
                self.remarks.push(remark);
                Vec::new()
            });
            let library = ownership::is_library_module(&module.path)
                && !self.options.is_own_code(&module.path.to_string_lossy());
            let stripped = !library && locate::is_stripped_library(module, &files, &self.options);
            let frames = FxHashMap::default();
            self.known.push(KnownModule { module: module.clone(), library, stripped, files, frames });
            self.known.len() - 1
        })
    }

    pub fn is_library(&self, number: usize) -> bool {
        self.known[number].library
    }

    /// The frames at a return address, innermost first. All but the last were inlined.
    pub fn frames(&mut self, number: usize, offset: u64) -> &[Frame] {
        if !self.known[number].frames.contains_key(&offset) {
            // A return address may already belong to the next line, or the next function.
            let found = self.look_up(number, offset.saturating_sub(1));
            let stripped = self.known[number].stripped;
            let frames = self
                .describe(number, offset, &found)
                .into_iter()
                .map(|frame| self.with_role(frame, stripped))
                .collect();
            self.known[number].frames.insert(offset, frames);
        }
        &self.known[number].frames[&offset]
    }

    pub fn function_at(&mut self, number: usize, address: u64) -> Option<Function> {
        let files = self.open_files(number)?;
        let symbol = files.ask(address, false).next().or_else(|| files.ask(address, true).next())?;
        let range = symbol.addr..symbol.addr.checked_add(symbol.size? as u64)?;
        Some(Function { module: number, range, symbol: names::stem(&symbol.name).to_owned() })
    }

    /// None for a library, which is not worth the reading.
    pub fn code(&mut self, number: usize) -> Option<&Code> {
        if self.known[number].library {
            return None;
        }
        let Files { open, paths } = self.open_files(number)?;
        open.code.get_or_init(|| paths.iter().find_map(|path| Code::open(path))).as_ref()
    }

    pub fn interpreted(&mut self, frame: Option<&InterpretedFrame>) -> Frame {
        let Some(frame) = frame else { return Frame { interpreted: true, ..Frame::default() } };
        if let Some(known) = self.interpreted.get(frame) {
            return known.clone();
        }
        let named = Frame {
            function: Some(self.strings.get(&frame.function)),
            file: Some(self.strings.get(&frame.file)),
            line: frame.line,
            interpreted: true,
            library: ownership::is_library_script(&frame.file) && !self.options.is_own_code(&frame.file),
            ..Frame::default()
        };
        let named = self.with_role(named, false);
        self.interpreted.insert(frame.clone(), named.clone());
        named
    }

    fn with_role(&mut self, mut frame: Frame, is_stripped: bool) -> Frame {
        let is_own =
            [&frame.file, &frame.module].into_iter().flatten().any(|path| self.options.is_own_code(path));
        let mut is_installed = || {
            frame
                .module
                .as_deref()
                .or(frame.file.as_deref())
                .is_some_and(|path| self.installed.has(Path::new(path)))
        };
        if !frame.library && !is_own && (is_stripped || frame.is_test_runner() || is_installed()) {
            ownership::disown(&mut frame);
        }
        // A function that is given nothing, such as `Solver::allocate()`, knows itself what it makes.
        let is_given_nothing =
            frame.signature.as_deref().is_some_and(|signature| signature.ends_with("allocate()"));
        frame.wrapper = frame.is_named_as_wrapper() && !is_given_nothing;
        frame
    }

    fn describe(&mut self, number: usize, offset: u64, found: &[NamedFunction]) -> Vec<Frame> {
        let (known, strings, options) = (&self.known[number], &mut self.strings, &self.options);
        let unnamed = Frame {
            module: Some(strings.get(&known.module.path.to_string_lossy())),
            offset: Some(offset),
            library: known.library,
            ..Frame::default()
        };
        if found.is_empty() {
            return vec![unnamed];
        }
        let describe = |(depth, NamedFunction { symbol, position }): (usize, &NamedFunction)| {
            let name = Name::parse(symbol);
            let line = position.as_ref().and_then(|(_, line)| *line).filter(|&line| line != 0);
            let mut frame = Frame {
                function: (!name.function.is_empty()).then(|| strings.get(&name.function)),
                signature: name.signature.map(|signature| strings.get(&signature)),
                internal: name.internal,
                file: position.as_ref().map(|(file, _)| strings.get(&file.to_string_lossy())),
                line,
                offset: line.is_none().then_some(offset),
                inlined: depth + 1 < found.len(),
                ..unnamed.clone()
            };
            let is_own = frame.file.as_deref().is_some_and(|file| options.is_own_code(file));
            frame.library = !is_own && (frame.library || ownership::is_library_code(&frame));
            frame
        };
        found.iter().enumerate().map(describe).collect()
    }

    fn look_up(&mut self, number: usize, address: u64) -> Vec<NamedFunction> {
        let Some(files) = self.open_files(number) else { return Vec::new() };
        let from_table = || files.ask(address, false).next();
        let with_lines = files.ask(address, true).find(|symbol| symbol.code_info.is_some());
        // A debug link may lead to a file with a symbol table and no lines.
        let Some(mut symbol) = with_lines.or_else(from_table).or_else(|| files.ask(address, true).next())
        else {
            return Vec::new();
        };
        // Where gcc's debug data has a bare name, the symbol table has its class and namespace.
        if !symbol.name.starts_with("_Z")
            && let Some(fuller) = from_table().filter(|fuller| Name::is_fuller(&fuller.name, &symbol.name))
        {
            symbol.name = fuller.name;
        }
        innermost_first(&symbol)
    }

    /// None where no file of the recorded build was found.
    fn open_files(&mut self, number: usize) -> Option<Files<'_>> {
        let known = &self.known[number];
        if known.files.is_empty() {
            return None;
        }
        let position = self.open.iter().position(|open| open.number == number);
        let entry = position.and_then(|position| self.open.remove(position)).unwrap_or_else(|| {
            let symbolizer = blazesym::symbolize::Symbolizer::builder()
                .enable_auto_reload(false)
                .enable_demangling(false)
                .set_debug_dirs(Some(locate::debug_dirs(&known.module, &self.options)));
            Open { number, symbolizer: symbolizer.build(), code: OnceCell::new() }
        });
        self.open.push_front(entry);
        self.open.truncate(MAX_OPEN);
        Some(Files { open: &self.open[0], paths: &known.files })
    }
}

#[derive(Clone, Copy)]
struct Files<'a> {
    open: &'a Open,
    paths: &'a [PathBuf],
}

impl<'a> Files<'a> {
    /// Each file's answer, from its debug data or else from its symbol table alone.
    fn ask(self, address: u64, debug_syms: bool) -> impl Iterator<Item = Sym<'a>> {
        self.paths.iter().filter_map(move |path| {
            let source = Source::Elf(Elf { debug_syms, ..Elf::new(path) });
            let symbol = self.open.symbolizer.symbolize_single(&source, Input::VirtOffset(address));
            // A symbol without a size claims all that follows it, such as a stripped program's code.
            let is_bounded =
                |symbol: &Sym| symbol.code_info.is_some() || symbol.size.is_some_and(|size| size > 0);
            symbol.ok()?.into_sym().filter(is_bounded)
        })
    }
}

fn innermost_first(symbol: &Sym) -> Vec<NamedFunction> {
    let found = |name: &str, code: Option<&CodeInfo>| NamedFunction {
        symbol: name.to_owned(),
        position: code.map(|code| (without_dots(&code.to_path()), code.line)),
    };
    let inlined = symbol.inlined.iter().rev().map(|call| found(&call.name, call.code_info.as_ref()));
    inlined.chain([found(&symbol.name, symbol.code_info.as_deref())]).collect()
}

/// Compilers record paths such as `build/../src/a.cpp`. The file need not exist here, so this
/// cannot ask the file system.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}
