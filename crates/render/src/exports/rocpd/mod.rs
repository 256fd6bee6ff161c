//! AMD's rocpd database: allocations, frees and scratch, as rocprofv3 stores them.

mod schema;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Write};

use anyhow::Result;
use hipleak_recording::kind::Kind;
use hipleak_recording::{ScratchOperation, read_header};
use hipleak_report::wording::command_line;
use rusqlite::{Connection, ToSql, params};
use serde_json::json;

use super::signed;
use hipleak_analysis::Analysis;
use hipleak_analysis::lifetimes::{self, Life, Lifetimes, Moment};

/// Above every pid, for a row whose own is taken.
const FIRST_SPARE_ID: i64 = 1 << 32;

pub fn write(analysis: &mut Analysis, out: &mut impl Write) -> Result<()> {
    let guid = guid(analysis)?;
    // SQLite cannot write to a stream.
    let mut draft = tempfile::NamedTempFile::new()?;
    let connection = Connection::open(draft.path())?;
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
    connection.execute_batch(&schema::statements(&guid))?;
    let mut database = Database {
        connection: &connection,
        suffix: schema::suffix(&guid),
        shared: HashMap::new(),
        taken: HashSet::new(),
        events: 0,
    };
    let producer = concat!("hipleak ", env!("CARGO_PKG_VERSION"));
    for (tag, value) in
        [("schema_version", "3"), ("uuid", &database.suffix), ("guid", &guid), ("producer", producer)]
    {
        database.insert("metadata", "tag, value", params![tag, value])?;
    }
    lifetimes::for_each(analysis, |lifetimes| Process::add(&mut database, lifetimes))?;
    connection.execute_batch("COMMIT")?;
    io::copy(&mut draft, out)?;
    Ok(())
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A UUID of version 7, which is the same whenever the same recordings are converted.
fn guid(analysis: &Analysis) -> Result<String> {
    let mut starts = Vec::new();
    for location in lifetimes::recordings(analysis)? {
        starts.push(read_header(&location.source()?)?.started_unix_ns);
    }
    let (milliseconds, bits) = (starts.iter().min().unwrap_or(&0) / 1_000_000, hash(&starts));
    Ok(format!(
        "{:08x}-{:04x}-7{:03x}-8000-{:012x}",
        milliseconds >> 16,
        milliseconds & 0xffff,
        bits >> 52,
        bits & 0xffff_ffff_ffff
    ))
}

/// What a row stands for, where many events refer to it.
#[derive(PartialEq, Eq, Hash)]
enum Shared {
    Category(&'static str),
    Node(String),
    /// These belong to the process with the first number as its row id.
    Thread(i64, u32),
    /// None is the host.
    Agent(i64, Option<u32>),
    Queue(i64, u64),
}

struct Database<'a> {
    connection: &'a Connection,
    suffix: String,
    shared: HashMap<Shared, i64>,
    taken: HashSet<(&'static str, u32)>,
    events: i64,
}

impl Database<'_> {
    /// Returns the row's id.
    fn insert(&self, table: &str, columns: &str, values: &[&dyn ToSql]) -> Result<i64> {
        let places = ", ?".repeat(values.len() - 1);
        let statement = format!("INSERT INTO rocpd_{table}{} ({columns}) VALUES (?{places})", self.suffix);
        Ok(self.connection.prepare_cached(&statement)?.insert(values)?)
    }

    fn shared(&mut self, key: Shared, insert: impl FnOnce(&mut Self) -> Result<i64>) -> Result<i64> {
        if let Some(&id) = self.shared.get(&key) {
            return Ok(id);
        }
        let id = insert(self)?;
        self.shared.insert(key, id);
        Ok(id)
    }

    /// rocprofv3 makes a pid, a tid or a queue's id its row's id, and queries rely on that.
    fn row_id(&mut self, table: &'static str, wanted: u32) -> Result<i64> {
        if self.taken.insert((table, wanted)) {
            return Ok(wanted.into());
        }
        let query = format!("SELECT max(id) + 1 FROM rocpd_{table}");
        Ok(self.connection.query_row(&query, [], |row| row.get::<_, i64>(0))?.max(FIRST_SPARE_ID))
    }
}

/// A row of `memory_allocate`, with its event.
struct Operation {
    category: &'static str,
    name: &'static str,
    level: &'static str,
    start: Moment,
    duration_ns: u64,
    device: Option<u32>,
    address: u64,
    size: u64,
    queue: Option<u64>,
    /// The handle's id, which its allocation and its free share.
    correlation: u64,
    extdata: serde_json::Value,
}

struct Process<'a, 'b> {
    database: &'a mut Database<'b>,
    lifetimes: &'a Lifetimes<'a>,
    node: i64,
    id: i64,
}

impl Process<'_, '_> {
    fn add(database: &mut Database, lifetimes: &Lifetimes) -> Result<()> {
        let process = &lifetimes.recording.process;
        let node = database.shared(Shared::Node(process.host.clone()), |database| {
            let values = params![signed(hash(&process.host) >> 1), process.host, "Linux", process.host];
            database.insert("info_node", "hash, machine_id, system_name, hostname", values)
        })?;
        let id = database.row_id("info_process", process.pid)?;
        let (start, end) = (lifetimes.boot_ns(0), lifetimes.boot_ns(lifetimes.end_ns));
        let command = command_line(&process.command);
        database.insert(
            "info_process",
            "id, nid, ppid, pid, init, fini, start, \"end\", command",
            params![id, node, process.parent_pid, process.pid, start, end, start, end, command],
        )?;
        let coverage = format!("{}: {}", lifetimes.process.label(), lifetimes.describe_coverage());
        database.insert("metadata", "tag, value", params!["hipleak_coverage", coverage])?;
        let mut process = Process { database, lifetimes, node, id };
        process.add_memory()?;
        process.add_scratch()?;
        process.add_handles()
    }

    fn add_memory(&mut self) -> Result<()> {
        // The other kinds with bytes only borrow memory, or name addresses.
        let has_memory = |life: &&Life| life.kind.occupies_device() || life.kind == Kind::Pinned;
        let mut moments = Vec::new();
        for life in self.lifetimes.lives.iter().filter(has_memory) {
            moments.push((life.created, "ALLOC", life.bytes, life));
            // rocprofv3 gives a free no size, so a sum of sizes is what was allocated.
            moments.extend(life.freed.map(|freed| (freed, "FREE", 0, life)));
        }
        moments.sort_by_key(|(moment, ..)| moment.time_ns);
        moments.into_iter().try_for_each(|(start, name, size, life)| {
            self.add_operation(Operation {
                category: "MEMORY_ALLOCATION",
                name,
                level: if life.kind == Kind::VmmHandle { "VIRTUAL" } else { "REAL" },
                start,
                duration_ns: 0,
                device: life.device.filter(|_| life.kind != Kind::Pinned),
                address: life.address,
                size,
                queue: None,
                correlation: life.id.0,
                extdata: json!({}),
            })
        })
    }

    fn add_scratch(&mut self) -> Result<()> {
        for record in self.lifetimes.recording.scratch_events() {
            let (name, size) = match record.operation() {
                Some(ScratchOperation::Allocate) => ("ALLOC", record.bytes),
                Some(ScratchOperation::Free) => ("FREE", 0),
                Some(ScratchOperation::Reclaim) => ("RECLAIM", 0),
                None => continue,
            };
            self.add_operation(Operation {
                category: "rocm_scratch_memory",
                name,
                level: "SCRATCH",
                start: Moment { time_ns: record.start_ns, thread: record.thread },
                duration_ns: record.duration_ns,
                device: record.device(),
                address: 0,
                size,
                queue: Some(record.queue),
                correlation: 0,
                extdata: json!({ "flags": record.flags }),
            })?;
        }
        Ok(())
    }

    fn add_operation(&mut self, operation: Operation) -> Result<()> {
        let Operation { category, name, level, start, .. } = operation;
        let category = self.database.shared(Shared::Category(category), |database| {
            database.insert("string", "string", params![category])
        })?;
        self.database.events += 1;
        let event = self.database.events;
        self.database.insert(
            "event",
            "id, category_id, stack_id, parent_stack_id, correlation_id",
            params![event, category, event, 0, signed(operation.correlation)],
        )?;
        let (thread, agent) = (self.thread(start.thread)?, self.agent(operation.device)?);
        let queue = operation.queue.map(|queue| self.queue(queue)).transpose()?;
        // AMD's checks want every operation to take time.
        let end = self.lifetimes.boot_ns(start.time_ns.saturating_add(operation.duration_ns.max(1)));
        let (start, address, size) =
            (self.lifetimes.boot_ns(start.time_ns), operation.address as i64, signed(operation.size));
        let extdata = operation.extdata.to_string();
        self.database.insert(
            "memory_allocate",
            "nid, pid, tid, agent_id, type, level, start, \"end\", address, size, queue_id, event_id, extdata",
            params![self.node, self.id, thread, agent, name, level, start, end, address, size, queue, event, extdata],
        )?;
        Ok(())
    }

    fn thread(&mut self, tid: u32) -> Result<i64> {
        self.database.shared(Shared::Thread(self.id, tid), |database| {
            let (id, parent) =
                (database.row_id("info_thread", tid)?, self.lifetimes.recording.process.parent_pid);
            database.insert(
                "info_thread",
                "id, nid, ppid, pid, tid",
                params![id, self.node, parent, self.id, tid],
            )
        })
    }

    /// The recording knows HIP's ordinals and not the machine's topology, so the host is agent 0 and
    /// the devices follow.
    fn agent(&mut self, device: Option<u32>) -> Result<i64> {
        self.database.shared(Shared::Agent(self.id, device), |database| {
            let (class, index, name) = match device {
                Some(device) => ("GPU", i64::from(device) + 1, format!("HIP device {device}")),
                None => ("CPU", 0, "host".to_owned()),
            };
            database.insert(
                "info_agent",
                "nid, pid, type, absolute_index, logical_index, type_index, name, user_name",
                params![self.node, self.id, class, index, index, device.unwrap_or(0), name, name],
            )
        })
    }

    fn queue(&mut self, queue: u64) -> Result<i64> {
        self.database.shared(Shared::Queue(self.id, queue), |database| {
            let (id, name) = (database.row_id("info_queue", queue as u32)?, format!("Queue {queue}"));
            database.insert("info_queue", "id, nid, pid, name", params![id, self.node, self.id, name])
        })
    }

    fn add_handles(&self) -> Result<()> {
        let (connection, lifetimes) = (self.database.connection, self.lifetimes);
        let mut insert =
            connection.prepare("INSERT INTO hipleak_call (call, site, stack) VALUES (?, ?, ?)")?;
        let mut calls = BTreeMap::new();
        for (place, call) in &lifetimes.calls {
            calls.insert(place, insert.insert([&call.name, &call.site, &call.stack])?);
        }
        let mut insert = connection
            .prepare("INSERT INTO hipleak_handle VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        for life in &lifetimes.lives {
            insert.execute(params![
                self.id,
                signed(life.id.0),
                <&str>::from(life.kind),
                life.device,
                life.address as i64,
                signed(life.bytes),
                life.pool.map(signed),
                life.parent.map(|id| signed(id.0)),
                lifetimes.scope(life),
                lifetimes.boot_ns(life.created.time_ns),
                life.ended.map(|ended| lifetimes.boot_ns(ended.time_ns)),
                life.fate.name(),
                calls[&life.created_by],
                life.ended_by.map(|place| calls[&place]),
            ])?;
        }
        Ok(())
    }
}
