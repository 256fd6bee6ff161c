//! The tables and views of rocpd's schema version 3. AMD's converters query every table, so all must
//! exist, even empty.

/// Each table's columns after `id` and `guid`. A column is an integer unless its name ends in `$`
/// (text), `{}` (JSON) or `%` (real), and `!` after that means NOT NULL.
const TABLES: [(&str, &str); 20] = [
    ("metadata", "tag$! value$!"),
    ("string", "string$!"),
    ("info_node", "hash! machine_id$! system_name$ hostname$ release$ version$ hardware_name$ domain_name$"),
    ("info_process", "nid! ppid pid! init fini start end command$ environment{} extdata{}"),
    ("info_thread", "nid! ppid pid! tid! name$ start end extdata{}"),
    (
        "info_agent",
        "nid! pid! type$ absolute_index logical_index type_index uuid name$ model_name$ vendor_name$ \
         product_name$ user_name$ extdata{}",
    ),
    ("info_queue", "nid! pid! name$ extdata{}"),
    ("info_stream", "nid! pid! name$ extdata{}"),
    ("event", "category_id stack_id parent_stack_id correlation_id call_stack{} line_info{} extdata{}"),
    (
        "memory_allocate",
        "nid! pid! tid agent_id type$ level$ start! end! address size! queue_id stream_id event_id extdata{}",
    ),
    ("region", "nid! pid! tid! start! end! name_id! event_id extdata{}"),
    ("arg", "event_id! position! type$! name$! value$ extdata{}"),
    ("track", "nid! pid tid name_id extdata{}"),
    ("sample", "track_id! timestamp! event_id extdata{}"),
    (
        "memory_copy",
        "nid! pid! tid start! end! name_id! dst_agent_id dst_address src_agent_id src_address size! queue_id \
         stream_id region_name_id event_id extdata{}",
    ),
    ("pmc_event", "event_id pmc_id! value% extdata{}"),
    (
        "info_pmc",
        "nid! pid! agent_id target_arch$ event_code instance_id name$! symbol$! description$ long_description$ \
         component$ units$ value_type$ block$ expression$ is_constant is_derived extdata{}",
    ),
    ("info_code_object", "nid! pid! agent_id uri$ load_base load_size load_delta storage_type$ extdata{}"),
    (
        "info_kernel_symbol",
        "nid! pid! code_object_id! kernel_name$ display_name$ kernel_object kernarg_segment_size \
         kernarg_segment_alignment group_segment_size private_segment_size sgpr_count arch_vgpr_count \
         accum_vgpr_count extdata{}",
    ),
    (
        "kernel_dispatch",
        "nid! pid! tid agent_id! kernel_id! dispatch_id! queue_id! stream_id! start! end! private_segment_size \
         group_segment_size workgroup_size_x! workgroup_size_y! workgroup_size_z! grid_size_x! grid_size_y! \
         grid_size_z! region_name_id event_id extdata{}",
    ),
];

/// What follows the name of each of a database's tables.
pub fn suffix(guid: &str) -> String {
    format!("_{}", guid.replace('-', "_"))
}

/// The statements that make an empty database.
pub fn statements(guid: &str) -> String {
    let suffix = suffix(guid);
    let table = |&(name, columns): &(&str, &str)| {
        let guid = (name != "metadata").then(|| format!("guid TEXT NOT NULL DEFAULT '{guid}'"));
        let columns: Vec<_> = guid.into_iter().chain(columns.split(' ').map(column)).collect();
        format!(
            "CREATE TABLE rocpd_{name}{suffix} (id INTEGER PRIMARY KEY AUTOINCREMENT, {});\n\
             CREATE VIEW rocpd_{name} AS SELECT * FROM rocpd_{name}{suffix};\n",
            columns.join(", ")
        )
    };
    TABLES.iter().map(table).collect::<String>() + include_str!("views.sql")
}

fn column(short: &str) -> String {
    let name = short.trim_end_matches(['$', '{', '}', '%', '!']);
    let storage = match short[name.len()..].trim_end_matches('!') {
        "$" => "TEXT",
        "{}" => "TEXT NOT NULL DEFAULT '{}'",
        "%" => "REAL",
        _ => "INTEGER",
    };
    format!("\"{name}\" {storage}{}", if short.ends_with('!') { " NOT NULL" } else { "" })
}
