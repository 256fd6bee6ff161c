//! Writes one sequence of packets: its tracks, and its events with their strings interned.

use std::collections::HashMap;
use std::io::{self, Write};

use prost::Message;

use super::proto::{
    DebugAnnotation, EventType, InternedData, InternedString, SEQ_INCREMENTAL_STATE_CLEARED,
    SEQ_NEEDS_INCREMENTAL_STATE, Trace, TracePacket, TrackDescriptor, TrackEvent,
};
use crate::exports::signed;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(u64),
    Address(u64),
    Text(&'a str),
}

pub struct Event<'a> {
    pub category: &'a str,
    pub name: &'a str,
    /// Those without a value are left out.
    pub arguments: &'a [(&'a str, Option<Value<'a>>)],
}

#[derive(Clone, Copy)]
enum Strings {
    Categories,
    Names,
    ArgumentNames,
    ArgumentValues,
}

pub struct Sequence<'a> {
    out: &'a mut dyn Write,
    id: u32,
    last_uuid: u64,
    known: [HashMap<String, u64>; 4],
    /// The strings that the next packet must introduce.
    fresh: Option<InternedData>,
    buffer: Vec<u8>,
}

impl<'a> Sequence<'a> {
    /// Its id and those of its tracks derive from `seed`, so that it can share a file with another
    /// tool's packets, whose sequences have small ids.
    pub fn start(out: &'a mut dyn Write, seed: u64) -> io::Result<Sequence<'a>> {
        let mut sequence = Sequence {
            out,
            id: seed as u32 | 1 << 30,
            last_uuid: seed >> 1,
            known: Default::default(),
            fresh: None,
            buffer: Vec::new(),
        };
        sequence
            .write(TracePacket { sequence_flags: SEQ_INCREMENTAL_STATE_CLEARED, ..Default::default() })?;
        Ok(sequence)
    }

    pub fn write(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet =
            TracePacket { trusted_packet_sequence_id: self.id, interned_data: self.fresh.take(), ..packet };
        self.buffer.clear();
        Trace { packet: Some(packet) }.encode(&mut self.buffer)?;
        self.out.write_all(&self.buffer)
    }

    /// Returns the track's uuid.
    pub fn track(&mut self, track: TrackDescriptor) -> io::Result<u64> {
        self.last_uuid += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.last_uuid, ..track });
        self.write(TracePacket { track_descriptor, ..Default::default() })?;
        Ok(self.last_uuid)
    }

    pub fn slice(&mut self, track: u64, start_ns: u64, end_ns: u64, event: &Event) -> io::Result<()> {
        let begin = self.describe(event);
        self.event(track, start_ns, EventType::SliceBegin, begin)?;
        self.event(track, end_ns, EventType::SliceEnd, TrackEvent::default())
    }

    pub fn instant(&mut self, track: u64, time_ns: u64, event: &Event) -> io::Result<()> {
        let event = self.describe(event);
        self.event(track, time_ns, EventType::Instant, event)
    }

    pub fn sample(&mut self, track: u64, time_ns: u64, value: u64) -> io::Result<()> {
        let event = TrackEvent { counter_value: Some(signed(value)), ..Default::default() };
        self.event(track, time_ns, EventType::Counter, event)
    }

    fn event(&mut self, track_uuid: u64, time_ns: u64, what: EventType, event: TrackEvent) -> io::Result<()> {
        self.write(TracePacket {
            timestamp: Some(time_ns),
            sequence_flags: SEQ_NEEDS_INCREMENTAL_STATE,
            track_event: Some(TrackEvent { track_uuid, r#type: what as i32, ..event }),
            ..Default::default()
        })
    }

    fn describe(&mut self, event: &Event) -> TrackEvent {
        let given = event.arguments.iter().filter_map(|&(name, value)| Some((name, value?)));
        TrackEvent {
            debug_annotations: given.map(|(name, value)| self.annotation(name, value)).collect(),
            category_iid: Some(self.intern(Strings::Categories, event.category)),
            name_iid: Some(self.intern(Strings::Names, event.name)),
            ..Default::default()
        }
    }

    fn annotation(&mut self, name: &str, value: Value) -> DebugAnnotation {
        let mut annotation =
            DebugAnnotation { name_iid: self.intern(Strings::ArgumentNames, name), ..Default::default() };
        match value {
            Value::Number(number) => annotation.int_value = Some(signed(number)),
            Value::Address(address) => annotation.pointer_value = Some(address),
            Value::Text(text) => {
                annotation.string_value_iid = Some(self.intern(Strings::ArgumentValues, text))
            }
        }
        annotation
    }

    fn intern(&mut self, strings: Strings, text: &str) -> u64 {
        let known = &mut self.known[strings as usize];
        if let Some(&iid) = known.get(text) {
            return iid;
        }
        let iid = known.len() as u64 + 1;
        known.insert(text.to_owned(), iid);
        let fresh = self.fresh.get_or_insert_default();
        let table = match strings {
            Strings::Categories => &mut fresh.event_categories,
            Strings::Names => &mut fresh.event_names,
            Strings::ArgumentNames => &mut fresh.debug_annotation_names,
            Strings::ArgumentValues => &mut fresh.debug_annotation_string_values,
        };
        table.push(InternedString { iid, text: text.to_owned() });
        iid
    }
}
