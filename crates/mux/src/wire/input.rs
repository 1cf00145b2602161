//! What an input event does.

use super::{CdpError, object::Object};

// The bits of a key event's `modifiers`.
const CONTROL: u32 = 2;
const META: u32 = 4;
const SHIFT: u32 = 8;

// Each key's name and its `windowsVirtualKeyCode`.
const CLIPBOARD_KEYS_WITH_CONTROL: [(&str, u32); 4] =
    [("c", 67), ("v", 86), ("x", 88), ("insert", 45)];
const CLIPBOARD_KEYS_WITH_SHIFT: [(&str, u32); 2] = [("insert", 45), ("delete", 46)];

/// Whether a key or mouse event with these params would copy, cut or paste.
pub(crate) fn uses_clipboard(params: &Object) -> Result<bool, CdpError> {
    let commands: Vec<String> = params.optional("commands")?.unwrap_or_default();
    let modifiers: u32 = params.optional("modifiers")?.unwrap_or_default();
    let key_code: u32 = params
        .optional("windowsVirtualKeyCode")?
        .unwrap_or_default();
    let key: String = params.optional("key")?.unwrap_or_default();
    let button: String = params.optional("button")?.unwrap_or_default();
    let commands = commands.concat().to_lowercase();
    let key = key.to_lowercase();

    let is_among = |keys: &[(&str, u32)]| {
        keys.iter()
            .any(|&(name, code)| key == name || key_code == code)
    };
    let with_control = modifiers & (CONTROL | META) != 0 && is_among(&CLIPBOARD_KEYS_WITH_CONTROL);
    let with_shift = modifiers & SHIFT != 0 && is_among(&CLIPBOARD_KEYS_WITH_SHIFT);
    let by_name = ["paste", "copy", "cut"]
        .iter()
        .any(|word| commands.contains(word) || key == *word);
    // On X11 the middle button pastes.
    Ok(with_control || with_shift || by_name || button == "middle")
}
