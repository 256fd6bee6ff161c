-- A database of ours has one guid, so row ids are enough to join on.
CREATE VIEW hipleak_memory_events AS
SELECT memory.id, memory.guid, memory.nid, memory.start, memory."end", memory."end" - memory.start AS duration,
       memory.type, memory.level, memory.address, memory.size, memory.queue_id, memory.stream_id, memory.extdata,
       process.pid, thread.tid, queue.name AS queue_name, stream.name AS stream_name,
       agent.name AS agent_name, agent.type AS agent_type, agent.absolute_index AS agent_abs_index,
       agent.logical_index AS agent_log_index, agent.type_index AS agent_type_index,
       category.string AS category, event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id,
       event.extdata AS event_extdata
FROM rocpd_memory_allocate AS memory
JOIN rocpd_event AS event ON event.id = memory.event_id
JOIN rocpd_string AS category ON category.id = event.category_id
JOIN rocpd_info_process AS process ON process.id = memory.pid
JOIN rocpd_info_thread AS thread ON thread.id = memory.tid
LEFT JOIN rocpd_info_agent AS agent ON agent.id = memory.agent_id
LEFT JOIN rocpd_info_queue AS queue ON queue.id = memory.queue_id
LEFT JOIN rocpd_info_stream AS stream ON stream.id = memory.stream_id;

CREATE VIEW memory_allocations AS
SELECT id, guid, category, nid, pid, tid, start, "end", duration, type, level, agent_name, agent_abs_index,
       agent_log_index, agent_type_index, agent_type, address, size, queue_id, queue_name, stream_id,
       stream_name, stack_id, parent_stack_id, corr_id
FROM hipleak_memory_events;

CREATE VIEW scratch_memory AS
SELECT id, guid, nid, pid, type AS operation, agent_name, agent_abs_index, agent_log_index, agent_type_index,
       agent_type, queue_id, tid, json_extract(extdata, '$.flags') AS alloc_flags, start, "end", duration, size,
       address, corr_id AS correlation_id, stack_id, parent_stack_id, corr_id, category, event_extdata
FROM hipleak_memory_events WHERE level = 'SCRATCH' ORDER BY start;

CREATE VIEW processes AS
SELECT node.id AS nid, machine_id, system_name, hostname, "release" AS system_release, version AS system_version,
       process.guid, ppid, pid, init, start, "end", fini, command
FROM rocpd_info_process AS process JOIN rocpd_info_node AS node ON node.id = process.nid;

-- rocpd has no place for streams, events and views, nor for the line that made a block.
CREATE TABLE hipleak_call (id INTEGER PRIMARY KEY, call TEXT NOT NULL, site TEXT NOT NULL, stack TEXT NOT NULL);

CREATE TABLE hipleak_handle (
  process_id INTEGER NOT NULL, id INTEGER NOT NULL, kind TEXT NOT NULL, device INTEGER, address INTEGER NOT NULL,
  size INTEGER NOT NULL, pool INTEGER, parent INTEGER, scope TEXT, start INTEGER NOT NULL, "end" INTEGER,
  fate TEXT NOT NULL, call_id INTEGER NOT NULL, end_call_id INTEGER
);

CREATE VIEW hipleak_handles AS
SELECT process.nid, process.pid, handle.id, kind, device, address, size, pool, parent, scope, handle.start,
       handle."end", fate, made.call, made.site, made.stack, ended.call AS end_call, ended.site AS end_site
FROM hipleak_handle AS handle
JOIN rocpd_info_process AS process ON process.id = handle.process_id
JOIN hipleak_call AS made ON made.id = handle.call_id
LEFT JOIN hipleak_call AS ended ON ended.id = handle.end_call_id;
