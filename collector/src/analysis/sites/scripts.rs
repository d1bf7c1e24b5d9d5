//! Interpreters and virtual machines, and the names that their perf maps give to generated code.

use super::roles::Role;
use super::short_names::java_method;

/// The stem of each one's executable, and the functions through which it runs a script.
const INTERPRETERS: [(&[&str], &[&str]); 8] = [
    (&["python", "pypy"], &["_PyEval_EvalFrameDefault"]),
    (&["ruby"], &["vm_exec_core", "vm_exec", "rb_vm_exec", "rb_yield"]),
    (&["perl"], &["Perl_runops_standard", "Perl_runops_debug"]),
    (&["php", "php-fpm", "php-cgi"], &["execute_ex"]),
    (&["lua", "luajit"], &["luaV_execute", "lua_callk", "lua_pcallk", "lua_call", "lua_pcall"]),
    (&["tclsh", "wish"], &["TclNRRunCallbacks"]),
    (&["node", "nodejs"], &["v8::internal::Execution::Call", "v8::Function::Call"]),
    (&["java"], &["JavaCalls::call_helper"]),
];

/// `None` unless a program of this stem is an interpreter.
pub fn script_runners(stem: &str) -> Option<&'static [&'static str]> {
    INTERPRETERS.iter().find(|it| it.0.contains(&stem)).map(|it| it.1)
}

/// The glue between V8's generated functions, which is in its executable and in its perf map.
pub fn is_v8_stub(name: &str) -> bool {
    ["Builtins_", "Builtin:", "BytecodeHandler:", "Handler:", "Stub:", "RegExp:", "RegExp.>"]
        .iter()
        .any(|start| name.starts_with(start))
}

/// The role and the package of a named function in generated code, as far as its name and the kind
/// of its file tell.
pub fn classify<'t>(name: &'t str, file: Option<&str>, has_jvm: bool) -> (Role, &'t str) {
    const JDK: [&str; 5] = ["java", "javax", "jdk", "sun", "com.sun"];
    // perf-map-agent writes `Ljava/lang/String;::trim`.
    let method = java_method(name).or(name.strip_prefix('L').filter(|it| it.contains("::")));
    if let Some(method) = method.filter(|_| has_jvm) {
        let is_in =
            |root: &str| method.strip_prefix(root).is_some_and(|it| it.starts_with(['.', '/']));
        if JDK.into_iter().any(is_in) {
            return (Role::Dependency, "JDK");
        }
        let class = method.find(char::is_uppercase).unwrap_or(method.len());
        let package = method[..class].trim_end_matches(['.', '/']);
        let role = if is_in("kotlin") || is_in("scala") { Role::Dependency } else { Role::Own };
        return (role, if package.is_empty() { "[script]" } else { package });
    }
    match file {
        Some(file) if file.starts_with("node:") => (Role::Dependency, "node"),
        None if has_jvm || is_v8_stub(name) => (Role::Runtime, "[generated]"),
        _ => (Role::Own, "[script]"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jvms_map_has_the_users_methods_the_jdks_and_stubs() {
        for (name, expected) in [
            ("void com.shop.Store.restock(java.lang.String, int)", (Role::Own, "com.shop")),
            ("void javalin.App.start()", (Role::Own, "javalin")),
            ("void java.nio.DirectByteBuffer.<init>(int)", (Role::Dependency, "JDK")),
            ("Ljava/lang/String;::trim", (Role::Dependency, "JDK")),
            ("StubRoutines (1)", (Role::Runtime, "[generated]")),
            ("Interpreter", (Role::Runtime, "[generated]")),
        ] {
            assert_eq!(classify(name, None, true), expected, "{name}");
        }
    }
}
