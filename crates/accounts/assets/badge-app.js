// Run by macOS's osascript: gives an app its own icon with a badge on it.

/** @param {string[]} args the app, the badge's letters, and its hue from 0 to 1 */
function run([app, letters, hue]) {
  const { $, ObjC } = /** @type {any} */ (globalThis);
  ObjC.import("AppKit");
  const workspace = $.NSWorkspace.sharedWorkspace;
  const icon = $.NSImage.alloc.initWithSize($.NSMakeSize(512, 512));
  // The bridge calls a method that takes no arguments when it is read.
  void icon.lockFocus;
  workspace.iconForFile(app).drawInRect($.NSMakeRect(0, 0, 512, 512));
  void $.NSColor.colorWithHueSaturationBrightnessAlpha(Number(hue), 0.8, 0.65, 1).set;
  void $.NSBezierPath.bezierPathWithOvalInRect($.NSMakeRect(222, 0, 290, 290)).fill;
  const style = $.NSMutableDictionary.alloc.init;
  style.setObjectForKey($.NSFont.boldSystemFontOfSize(140), $.NSFontAttributeName);
  style.setObjectForKey($.NSColor.whiteColor, $.NSForegroundColorAttributeName);
  const { width, height } = $(letters).sizeWithAttributes(style);
  $(letters).drawAtPointWithAttributes($.NSMakePoint(367 - width / 2, 145 - height / 2), style);
  void icon.unlockFocus;
  if (!workspace.setIconForFileOptions(icon, app, 0)) throw new Error("macOS refused to set the icon");
}

Object.assign(globalThis, { run });
