; Installs for the current user, with no admin rights. Runs and settings live elsewhere, and stay.
Unicode true
!include MUI2.nsh
!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Sluiceway"

Name "Sluiceway"
OutFile "${OUT}"
RequestExecutionLevel user
ManifestDPIAware true
; There is no page to choose a folder, so the uninstaller only ever empties one of our own.
InstallDir "$LOCALAPPDATA\Programs\Sluiceway"

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_FINISHPAGE_RUN "$INSTDIR\sluiceway-window.exe"
!insertmacro MUI_PAGE_LICENSE "${LICENCE}"
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; A program that is running cannot be opened for writing.
!macro RefuseWhileRunning PROGRAM
  ${If} ${FileExists} "$INSTDIR\${PROGRAM}"
    ClearErrors
    FileOpen $0 "$INSTDIR\${PROGRAM}" a
    ${If} ${Errors}
      MessageBox MB_OK "Close Sluiceway, then try again." /SD IDOK
      Abort
    ${EndIf}
    FileClose $0
  ${EndIf}
!macroend

!macro RemoveProgram
  !insertmacro RefuseWhileRunning sluiceway.exe
  !insertmacro RefuseWhileRunning sluiceway-window.exe
  RMDir /r "$INSTDIR\_internal"
  Delete "$INSTDIR\sluiceway.exe"
  Delete "$INSTDIR\sluiceway-window.exe"
!macroend

Section
  !insertmacro RemoveProgram
  SetOutPath "$INSTDIR"
  File /r "${FOLDER}\*"
  WriteUninstaller "$INSTDIR\uninstall.exe"
  CreateShortcut "$SMPROGRAMS\Sluiceway.lnk" "$INSTDIR\sluiceway-window.exe"
  WriteRegStr HKCU "Software\Classes\.sluice" "" "Sluiceway.Run"
  WriteRegStr HKCU "Software\Classes\Sluiceway.Run" "" "Sluiceway run"
  WriteRegStr HKCU "Software\Classes\Sluiceway.Run\shell\open\command" "" '"$INSTDIR\sluiceway-window.exe" "%1"'
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName "Sluiceway"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\sluiceway-window.exe"
  WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
SectionEnd

Section Uninstall
  !insertmacro RemoveProgram
  Delete "$INSTDIR\uninstall.exe"
  RMDir "$INSTDIR"
  Delete "$SMPROGRAMS\Sluiceway.lnk"
  DeleteRegKey HKCU "Software\Classes\.sluice"
  DeleteRegKey HKCU "Software\Classes\Sluiceway.Run"
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
SectionEnd
